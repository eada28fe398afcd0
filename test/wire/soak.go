//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	soakServices = 50
	// leastSoakLength gives each quarter of a process's life some readings.
	leastSoakLength = 2 * time.Minute
	// fightLimit is how long two nodes whose agents run may both answer.
	fightLimit = time.Second
)

var soakScenarios = []scenario{
	soakOf("soak", "Soak", faultKinds, nil, sumAtMostTimes(outage, 0.05, alone)),
	soakOf("soak-with-peers", "Soak of nodes and networks", infrastructureFaultKinds, []column{keepalived, metalLB},
		sumAtMostTimes(outage, 0.5, keepalived), sumAtMostTimes(outage, 0.5, metalLB)),
}

func soakOf(name, title string, kinds []faultKind, peers []column, targets ...threshold) scenario {
	run := func(ctx context.Context, t *trial) error { return soaks(ctx, t, kinds) }
	targets = append(targets,
		neverOver(longestFight, fightLimit.Seconds()), neverOver(memoryGrowth, 20), neverOver(goroutineGrowth, 10))
	return scenario{
		name: name, title: title, run: startingOnN3(run), takes: 30 * time.Minute, layout: enduring, peers: peers,
		agentsOnly: true, byNameOnly: true, gateway: controlPlaneAddress, localOnly: true, lacks: lacksRealKubeVIP,
		rows: []row{
			outageRow, {forcedOutage, "further outage with the switch down, s"}, {longestOutage, "longest outage, s"},
			onTwoNodesRow, {longestFight, "longest time on two nodes whose agents run, s"},
			movesRow,
			{memoryGrowth, "growth of a process's memory, %"}, {goroutineGrowth, "growth of its goroutines, %"},
		},
		agents: limits{times: targets}.untargeted(),
	}
}

func lacksRealKubeVIP(b kubeVIPBinary) string {
	if b.standIn {
		return "a real kube-vip"
	}
	return ""
}

// A soak plays a schedule of faults that overlap.
type soak struct {
	*trial
	schedule []fault
	// played has the true times of each fault, and done is closed once it has been undone.
	played []span
	done   []chan struct{}

	mu sync.Mutex
	// agentAbsences are the times in which a node's agent was dead, frozen or not yet ready.
	agentAbsences map[string][]span
	lives         []*life
}

func soaks(ctx context.Context, t *trial, kinds []faultKind) error {
	schedule := drawSchedule(kinds, t.opts.soakSeed, t.opts.soakLength, len(t.services))
	s := &soak{trial: t, schedule: schedule, played: make([]span, len(schedule)), agentAbsences: map[string][]span{}}
	for range schedule {
		s.done = append(s.done, make(chan struct{}))
	}
	stopReading := s.readFootprints(ctx)
	t.startMeasuring()
	errs := make([]error, len(schedule))
	var playing sync.WaitGroup
	for i := range schedule {
		playing.Go(func() { errs[i] = s.play(ctx, i) })
	}
	playing.Wait()
	// Every column is watched for the same time, or their sums would not compare.
	errs = append(errs, t.sleepUntil(ctx, t.opts.soakLength+t.settleTimeout()))
	stopReading()
	t.window.to = time.Now()
	s.sampleVIPs()
	return errors.Join(append(errs, s.sampleFootprints())...)
}

func (s *soak) play(ctx context.Context, i int) error {
	defer close(s.done[i])
	f := s.schedule[i]
	if f.ofProduct && !s.steered() {
		return nil
	}
	if err := s.sleepUntil(ctx, f.from); err != nil {
		return err
	}
	// On a busy machine an earlier fault may not have let go of a part yet.
	for j, earlier := range s.schedule[:i] {
		if f.shares(f.takes, earlier) {
			<-s.done[j]
		}
	}
	began := time.Now()
	// This goes to the worker's log, for a run that is still under way.
	fmt.Printf("%s %7.1f s  %s\n", began.Format(clockFormat), s.elapsed().Seconds(), f)
	err := f.play(s, ctx, f, func() error { return s.sleepUntil(ctx, f.to) })
	s.played[i] = span{began, time.Now()}
	if err != nil {
		return fmt.Errorf("%s at %s: %w", f, f.from, err)
	}
	return nil
}

func (s *soak) whileAgentAbsent(node string, do func() error) error {
	from := time.Now()
	err := do()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.agentAbsences[node] = append(s.agentAbsences[node], span{from, time.Now()})
	return err
}

func (s *soak) productProcess(program part) *productProcess {
	return s.product[slices.IndexFunc(s.product, func(p *productProcess) bool {
		return p.isBalancer() == (program == balancerPart)
	})]
}

// rightNode is the first of the Service's last priority, since every fault has healed by the end.
func (s *soak) rightNode(service int) string {
	for _, f := range slices.Backward(s.schedule) {
		if f.name == priorityEditedFault && slices.Contains(f.services, service) {
			return f.order[0]
		}
	}
	return n3
}
