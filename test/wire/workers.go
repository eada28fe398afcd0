//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// A worker is a child process with one cluster, which runs some of the scenarios for one column. It has a network
// namespace of its own, and leaves one file of samples per scenario.

// results holds the samples by column, then by scenario.
type results map[column]map[string]samples

const scenarioTimeout = 10 * time.Minute

func runWorkers(ctx context.Context, opts options, dir string) (results, error) {
	var (
		mu      sync.Mutex
		all     = results{alone: {}, withProduct: {}}
		errs    []error
		running sync.WaitGroup
		start   = time.Now()
	)
	for _, c := range opts.columns {
		selected := slices.DeleteFunc(slices.Clone(opts.scenarios), func(s scenario) bool { return !s.runsIn(c) })
		for i, share := range shareOut(selected, opts.clusters) {
			running.Go(func() {
				for j, batch := range byLayout(share) {
					workerDir := filepath.Join(dir, fmt.Sprintf("%s-%d.%d", c, i+1, j+1))
					err := superviseWorker(ctx, workerDir, c, batch, func(name string, measured samples) {
						mu.Lock()
						defer mu.Unlock()
						all[c][name] = measured
						fmt.Printf("%5.0f s  %s: %s measured\n", time.Since(start).Seconds(), c, name)
					})
					mu.Lock()
					errs = append(errs, err)
					mu.Unlock()
				}
			})
		}
	}
	running.Wait()
	return all, errors.Join(errs...)
}

// shareOut gives each worker about the same time, and keeps a scenario with the one that it continues.
func shareOut(selected []scenario, workers int) [][]scenario {
	cost := map[string]time.Duration{}
	var chains []string
	for _, s := range selected {
		if s.continues == "" {
			chains = append(chains, s.name)
		}
		cost[s.chain()] += s.takes
	}
	slices.SortStableFunc(chains, func(a, b string) int { return int(cost[b].Seconds() - cost[a].Seconds()) })

	load := make([]time.Duration, min(workers, len(chains)))
	workerOf := map[string]int{}
	for _, chain := range chains {
		workerOf[chain] = slices.Index(load, slices.Min(load))
		load[workerOf[chain]] += cost[chain]
	}
	shares := make([][]scenario, len(load))
	for _, s := range selected {
		shares[workerOf[s.chain()]] = append(shares[workerOf[s.chain()]], s)
	}
	return shares
}

// byLayout splits a worker's share into the scenarios that one cluster can run.
func byLayout(share []scenario) [][]scenario {
	var batches [][]scenario
	for _, s := range share {
		i := slices.IndexFunc(batches, func(batch []scenario) bool { return batch[0].layout == s.layout })
		if i < 0 {
			i, batches = len(batches), append(batches, nil)
		}
		batches[i] = append(batches[i], s)
	}
	return batches
}

func superviseWorker(ctx context.Context, dir string, c column, share []scenario, report func(string, samples)) error {
	self, err := os.Executable()
	if err := errors.Join(err, os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	names := scenarioNames(share)
	own := []string{"-worker-dir", dir, "-columns", string(c), "-scenarios", strings.Join(names, ",")}
	worker := &bed.Process{
		Path:        self,
		Args:        slices.Concat(os.Args[1:], own),
		LogPath:     filepath.Join(dir, "worker.log"),
		BeforeStart: func() error { return syscall.Unshare(syscall.CLONE_NEWNET) },
	}
	if err := worker.Start(); err != nil {
		return err
	}
	defer func() { _ = worker.Stop() }()

	for _, name := range names {
		var measured samples
		read := func() error {
			text, err := os.ReadFile(samplesPath(dir, name))
			if err != nil {
				return err
			}
			return json.Unmarshal(text, &measured)
		}
		waitErr := bed.Until(ctx, scenarioTimeout, func() error {
			if !worker.Running() {
				return nil
			}
			return read()
		})
		if waitErr != nil || read() != nil {
			return errors.Join(fmt.Errorf("%s: %s was not measured:\n%s", c, name, worker.Logs()), waitErr)
		}
		report(name, measured)
	}
	return worker.Wait(ctx)
}

func samplesPath(dir, scenario string) string {
	return filepath.Join(dir, scenario+".json")
}

// runWorker is the child's side of superviseWorker.
func runWorker(ctx context.Context, opts options) error {
	c, err := startCluster(ctx, opts, opts.scenarios[0].layout)
	if err != nil {
		return err
	}
	defer c.bed.Stop()

	var t *trial
	for i, s := range opts.scenarios {
		if s.continues == "" {
			if t, err = c.newTrial(ctx, s, i, t); err != nil {
				return fmt.Errorf("prepare %s: %w", s.name, err)
			}
		}
		runErr := s.run(ctx, t)
		timelineErr := os.WriteFile(filepath.Join(opts.workerDir, s.name+".timeline"), []byte(t.timeline()), 0o600)
		if err := errors.Join(runErr, timelineErr, c.checkProcesses()); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		text, err := json.Marshal(t.samples)
		if err != nil {
			return err
		}
		if err := os.WriteFile(samplesPath(opts.workerDir, s.name), text, 0o600); err != nil {
			return err
		}
	}
	return nil
}
