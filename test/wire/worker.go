//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A worker plays scenarios on its cluster, one after the other.
type worker struct {
	*cluster
	// trial is the latest, and trials counts them.
	trial  *trial
	trials int
}

// runWorker is the child's side of superviseWorker. A scenario that fails takes only those with it that continue it.
func runWorker(ctx context.Context, opts options) error {
	c, err := startCluster(ctx, opts, opts.scenarios[0].layout)
	if err != nil {
		return err
	}
	defer c.bed.Stop()

	w := &worker{cluster: c}
	var latest report
	for _, s := range opts.scenarios {
		if s.continues != "" && latest.Failure != "" {
			latest.Failure = "it continues " + s.continues + ", which failed"
		} else {
			latest = w.measure(ctx, s)
		}
		text, err := json.Marshal(latest)
		if err := errors.Join(err, ctx.Err(), os.WriteFile(reportPath(opts.workerDir, s.name), text, 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// measure pools the samples of all rounds.
func (w *worker) measure(ctx context.Context, s scenario) report {
	pooled, timeline, account := samples{}, "", ""
	var err error
	for round := 0; round < s.rounds(w.column) && err == nil; round++ {
		err = w.prepare(ctx, s)
		if err != nil {
			break
		}
		err = errors.Join(s.run(ctx, w.trial), w.checkProcesses())
		timeline, account = timeline+w.trial.timeline(), account+w.trial.account
		for m, values := range w.trial.samples {
			pooled[m] = append(pooled[m], values...)
		}
	}
	err = errors.Join(err, os.WriteFile(filepath.Join(w.bed.Dir, s.name+".timeline"), []byte(timeline), 0o600))
	if err != nil {
		return report{Failure: err.Error(), Account: account}
	}
	return report{Samples: pooled, Account: account}
}

func (w *worker) prepare(ctx context.Context, s scenario) (err error) {
	if s.continues != "" {
		return nil
	}
	if w.trial != nil {
		if err := w.trial.clear(ctx); err != nil {
			return fmt.Errorf("clear the last trial: %w", err)
		}
	}
	w.trial, err = w.newTrial(ctx, s, w.trials)
	w.trials++
	return err
}
