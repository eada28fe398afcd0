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

	"golang.org/x/sync/errgroup"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
)

// A worker is a child process with one cluster, which runs one job. It has a network namespace of its own, and leaves
// one file with a report per scenario.

// results holds the samples by column, then by scenario.
type results map[column]map[string]samples

// A report has a scenario's samples, or says why there are none.
type report struct {
	Samples samples
	Failure string
	// Account is what the scenario has to say beside its figures.
	Account string
}

// startInterval keeps clusters from starting together, which would hold all of them up.
const startInterval = 4 * time.Second

func (o options) scenarioTimeout() time.Duration {
	const usual = 20 * time.Minute
	if o.soaks() {
		return usual + o.soakLength
	}
	return usual
}

func runWorkers(ctx context.Context, opts options, dir string) (results, error) {
	var (
		mu      sync.Mutex
		all     = results{}
		errs    []error
		running errgroup.Group
		start   = time.Now()
	)
	for _, c := range opts.columns {
		all[c] = map[string]samples{}
	}
	run := func(number int, j job) {
		workerDir := filepath.Join(dir, fmt.Sprintf("%s-%d", j.column, number+1))
		err := superviseWorker(ctx, workerDir, j, opts.scenarioTimeout(), func(name string, r report) {
			mu.Lock()
			defer mu.Unlock()
			all[j.column][name] = r.Samples
			outcome := "measured"
			if r.Failure != "" {
				outcome = "failed"
				errs = append(errs, fmt.Errorf("%s in %s: %s", name, workerDir, r.Failure))
			}
			fmt.Printf("%5.0f s  %s: %s %s\n", time.Since(start).Seconds(), filepath.Base(workerDir), name, outcome)
			fmt.Print(r.Account)
		})
		mu.Lock()
		defer mu.Unlock()
		errs = append(errs, err)
	}
	together, apart := planJobs(opts)
	running.SetLimit(opts.clusters)
	for i, j := range together {
		if i > 0 && bed.Sleep(ctx, startInterval) != nil {
			break
		}
		running.Go(func() error {
			run(i, j)
			return nil
		})
	}
	_ = running.Wait()
	for i, j := range apart {
		if ctx.Err() == nil {
			run(len(together)+i, j)
		}
	}
	return all, errors.Join(errs...)
}

func superviseWorker(ctx context.Context, dir string, j job, timeout time.Duration, deliver func(string, report),
) error {
	self, err := os.Executable()
	if err := errors.Join(err, os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	// The worker runs them in the order of the list of all scenarios.
	ordered, err := selectScenarios(scenarioNames(j.scenarios))
	if err != nil {
		return err
	}
	names := scenarioNames(ordered)
	own := []string{"-worker-dir", dir, "-columns", string(j.column), "-scenarios", strings.Join(names, ",")}
	child := &bed.Process{
		Path:        self,
		Args:        slices.Concat(os.Args[1:], own),
		LogPath:     filepath.Join(dir, "worker.log"),
		BeforeStart: func() error { return syscall.Unshare(syscall.CLONE_NEWNET) },
	}
	if err := child.Start(); err != nil {
		return err
	}
	defer func() { _ = child.Stop() }()

	for _, name := range names {
		var r report
		read := func() error {
			text, err := os.ReadFile(reportPath(dir, name))
			if err != nil {
				return err
			}
			return json.Unmarshal(text, &r)
		}
		waitErr := bed.Until(ctx, timeout, func() error {
			if !child.Running() {
				return nil
			}
			return read()
		})
		if waitErr != nil || read() != nil {
			return errors.Join(fmt.Errorf("%s: %s was not measured:\n%s", j.column, name, child.Logs()), waitErr)
		}
		deliver(name, r)
	}
	return child.Wait(ctx)
}

func reportPath(dir, scenario string) string {
	return filepath.Join(dir, scenario+".json")
}
