//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

const (
	readingInterval = 5 * time.Second
	// logGoroutines has Go's runtime list them at that interval, since an agent has no metric for them.
	logGoroutines = "GODEBUG=schedtrace=5000,scheddetail=1"
	// A life is judged in quarters. The last is set against the higher of the first two, since a process warms up, and
	// uses less while it is cut off.
	quarters = 4
)

// liveGoroutine matches a line of that list. Status 6 is one that has ended.
var liveGoroutine = regexp.MustCompile(`G\d+: status=[^6]`)

// A life is one run of one of the product's processes, and what it has used over time.
type life struct {
	program part
	name    string
	process *bed.Product
	pid     int
	span
	memory, goroutines []float64
}

func (s *soak) followAgent(n *node) {
	s.follow(&life{program: agentPart, name: "agent on " + n.name, process: n.agent})
}

func (s *soak) followProduct(program part) {
	s.follow(&life{program: program, name: string(program), process: s.productProcess(program).Product})
}

func (s *soak) follow(l *life) {
	if l.process == nil {
		return
	}
	l.pid, l.from = l.process.PID(), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lives = append(s.lives, l)
}

func (s *soak) readFootprints(ctx context.Context) (stop func()) {
	if !s.hasAgents() {
		return func() {}
	}
	s.followProduct(balancerPart)
	s.followProduct(webhookPart)
	for _, name := range nodeNames {
		s.followAgent(s.nodes[name])
	}
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for bed.Sleep(ctx, readingInterval) == nil {
			s.mu.Lock()
			lives := slices.Clone(s.lives)
			s.mu.Unlock()
			for _, l := range lives {
				l.read(ctx)
			}
		}
	})
	return func() {
		cancel()
		reading.Wait()
	}
}

// read takes nothing from a process that has ended or is frozen.
func (l *life) read(ctx context.Context) {
	if !l.process.Running() || l.process.PID() != l.pid {
		return
	}
	usage, usageErr := l.process.Usage()
	goroutines, err := l.countGoroutines(ctx)
	if errors.Join(usageErr, err) == nil {
		l.to, l.memory, l.goroutines = time.Now(), append(l.memory, usage.AnonymousMiB), append(l.goroutines, goroutines)
	}
}

func (l *life) countGoroutines(ctx context.Context) (float64, error) {
	if l.program == agentPart {
		log := l.process.Logs()
		latest := strings.LastIndex(log, "SCHED ")
		if latest < 0 {
			return 0, errors.New("the log lists no goroutines")
		}
		return float64(len(liveGoroutine.FindAllStringIndex(log[latest:], -1))), nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	metrics, err := l.process.Metrics(ctx)
	if err != nil {
		return 0, err
	}
	return metrics.Sum("go_goroutines")
}

// sampleFootprints judges each life that spans half of the soak, and wants one of each program.
func (s *soak) sampleFootprints() (err error) {
	if !s.hasAgents() {
		return nil
	}
	s.tell("Medians in each quarter of a process's life:\n")
	judged := map[part]bool{}
	for _, l := range s.lives {
		if l.length() < s.opts.soakLength/2 || len(l.memory) < quarters {
			continue
		}
		judged[l.program] = true
		memory, goroutines := quarterMedians(l.memory), quarterMedians(l.goroutines)
		s.tell("  %-12s %5.0f s  MiB %.1f  goroutines %.0f\n", l.name, l.length().Seconds(), memory, goroutines)
		s.samples[memoryGrowth] = append(s.samples[memoryGrowth], growth(memory))
		s.samples[goroutineGrowth] = append(s.samples[goroutineGrowth], growth(goroutines))
	}
	for _, program := range []part{balancerPart, webhookPart, agentPart} {
		if !judged[program] {
			err = errors.Join(err, fmt.Errorf("no %s was read for half of the soak", program))
		}
	}
	return err
}

func quarterMedians(readings []float64) (medians [quarters]float64) {
	for i := range medians {
		medians[i] = median(readings[i*len(readings)/quarters : (i+1)*len(readings)/quarters])
	}
	return medians
}

func growth(medians [quarters]float64) (percent float64) {
	return 100 * (medians[quarters-1]/max(medians[0], medians[1]) - 1)
}
