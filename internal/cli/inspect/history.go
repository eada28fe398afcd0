package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kube-vip-balancer/kube-vip-balancer/api/v1alpha1"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/assignment"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/cli/report"
	"github.com/kube-vip-balancer/kube-vip-balancer/internal/snapshot"
	"github.com/kube-vip-balancer/kube-vip-balancer/placement"
)

const clockFormat = "2006-01-02 15:04:05 MST"

// History lists moves and gaps, oldest first.
type History struct {
	Entries []Entry `json:"entries"`
	// Notes say where it is incomplete.
	Notes []string `json:"notes"`

	subject string
}

// Entry is one move of a Service's VIP, one time on no node after which it stayed where it was, or one time in which
// it was not served.
type Entry struct {
	Namespace string `json:"namespace"`
	Service   string `json:"service"`
	Move
	// Cause is the reason in plain words.
	Cause string `json:"cause"`
	// SecondsOnNoNode is null if nobody could tell.
	SecondsOnNoNode *float64 `json:"secondsOnNoNode"`
	// SecondsNotServed is set in an entry of the kind NotServed.
	SecondsNotServed *float64 `json:"secondsNotServed,omitempty"`
	Estimated        bool     `json:"estimated"`
	// Ongoing is set if the VIP is still on no node, or still not served. At is then when that began.
	Ongoing bool `json:"ongoing"`
}

// HistoryOf is History for one Service.
func (l *Live) HistoryOf(ctx context.Context, key snapshot.Key, since time.Time) (History, error) {
	view, service, err := l.find(ctx, key)
	if err != nil {
		return History{}, err
	}
	if !slices.Contains(view.Services, service) {
		return History{}, report.Refuse("no history is kept of the VIP of %s, which %s", key,
			leftToKubeVip(view, service).Reason)
	}
	return l.history("the VIP of "+key.String(), since, func(s *snapshot.Service) bool { return s.Key == key }), nil
}

// History reports what has happened to the VIPs in scope since a time.
func (l *Live) History(scope Scope, since time.Time) History {
	if scope.Namespace == "" {
		return l.history("any VIP that is placed", since, scope.has)
	}
	return l.history("any VIP that is placed in namespace "+scope.Namespace, since, scope.has)
}

func (l *Live) history(subject string, since time.Time, wanted func(*snapshot.Service) bool) History {
	h, notes := History{Entries: []Entry{}, subject: subject}, report.Notes{}
	for _, view := range l.Views() {
		for _, service := range view.Services {
			if !wanted(service) {
				continue
			}
			stored, from := view.History(), slices.MaxFunc([]time.Time{since, service.CreationTimestamp.Time}, time.Time.Compare)
			for _, entry := range entriesOf(view, stored) {
				entry.Namespace, entry.Service = service.Namespace, service.Name
				if entry.Ongoing || !entry.At.Before(from) {
					h.Entries = append(h.Entries, entry)
				}
			}
			isCut := func(list []v1alpha1.Move) bool {
				return len(list) == v1alpha1.MaxMoves && list[len(list)-1].Time.After(from)
			}
			if isCut(stored.Moves) || isCut(stored.Gaps) {
				note := fmt.Sprintf("only the last %d moves and the last %[1]d gaps are kept", v1alpha1.MaxMoves)
				notes[note] = append(notes[note], service.Key.String())
			}
		}
	}
	slices.SortStableFunc(h.Entries, func(a, b Entry) int {
		return cmp.Or(a.At.Compare(b.At), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Service, b.Service))
	})
	h.Notes = append(append([]string{}, notes.Lines()...), l.BlindSpots()...)
	if problem := l.BalancerProblem(); problem != "" {
		h.Notes = append(h.Notes, "Nothing is being recorded: "+problem+".")
	}
	return h
}

func entriesOf(view snapshot.View, stored v1alpha1.History) (entries []Entry) {
	for _, m := range slices.Backward(slices.Concat(stored.Moves, stored.Gaps)) {
		entry := Entry{Move: storedMove(m), Estimated: m.Estimated}
		entry.Cause = entry.cause()
		if m.Note != "" {
			entry.Cause += fmt.Sprintf(": %q", m.Note)
		}
		if m.OnNoNode != nil {
			entry.SecondsOnNoNode = new(m.OnNoNode.Seconds())
		}
		if m.NotServed != nil {
			entry = entry.notServedFor(m.NotServed.Duration)
		}
		entries = append(entries, entry)
	}
	if outage := stored.NotServed; outage != nil {
		entry := Entry{Ongoing: true, Estimated: outage.Estimated, Move: Move{
			Kind: assignment.NotServed, Reason: placement.Reason(outage.Reason), From: Locate(view).Holder,
			At: outage.Since.UTC().Truncate(time.Second),
		}}
		entries = append(entries, entry.notServedFor(max(time.Since(outage.Since.Time), 0).Round(time.Second)))
	}
	if gap := stored.Unheld; gap != nil {
		entry := Entry{Ongoing: true, Estimated: gap.Estimated, Move: Move{
			Kind: assignment.Gap, Reason: placement.Reason(gap.Reason), From: Locate(view).Former,
			At: gap.Since.UTC().Truncate(time.Second),
		}}
		entry.Cause, entry.SecondsOnNoNode = entry.cause(),
			new(max(time.Since(gap.Since.Time), 0).Round(time.Second).Seconds())
		entries = append(entries, entry)
	}
	return entries
}

// notServedFor completes an entry of the kind NotServed. A node had the VIP all the while.
func (e Entry) notServedFor(length time.Duration) Entry {
	e.Cause = assignment.DescribeOutage(e.Reason, e.From)
	e.SecondsNotServed, e.SecondsOnNoNode = new(length.Seconds()), new(0.0)
	return e
}

func (m Move) cause() string {
	switch {
	case m.Reason.Meaning() != "":
		return m.recorded().Explanation()
	case m.Reason == assignment.LeaseReleased:
		return "kube-vip on " + m.From + " released the Lease"
	case m.Reason == assignment.NoLease:
		return "kube-vip's Lease was gone"
	}
	return "kube-vip's own election"
}

// Table implements report.Report.
func (h History) Table() report.Table {
	table := report.Table{
		Header: []string{"TIME", "NAMESPACE", "SERVICE", "KIND", "FROM", "TO", "ON NO NODE", "CAUSE"}, Below: h.Notes,
	}
	for _, e := range h.Entries {
		table.Rows = append(table.Rows, []string{
			e.At.Local().Format(clockFormat), e.Namespace, e.Service, string(e.Kind), e.From, e.To, e.onNoNode(), e.causeText(),
		})
	}
	if len(h.Entries) == 0 {
		table.Above = []string{"No move and no gap is on record for " + h.subject + "."}
	}
	return table
}

func (e Entry) onNoNode() string {
	switch {
	case e.SecondsNotServed != nil:
		return ""
	case e.SecondsOnNoNode == nil:
		return "unknown"
	}
	return e.length(*e.SecondsOnNoNode)
}

func (e Entry) causeText() string {
	if e.SecondsNotServed == nil {
		return e.Cause
	}
	return fmt.Sprintf("not served for %s: %s", e.length(*e.SecondsNotServed), e.Cause)
}

func (e Entry) length(seconds float64) string {
	text := time.Duration(seconds * float64(time.Second)).Round(10 * time.Millisecond).String()
	switch {
	case e.Ongoing:
		return text + " so far"
	case e.Estimated:
		return "about " + text
	}
	return text
}
