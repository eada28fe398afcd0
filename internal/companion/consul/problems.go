package consul

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The reasons of Warning Events.
const (
	reasonMalformed   = "ConsulKeyMalformed"
	reasonCheckNotRun = "ConsulCheckNotRun"
	reasonNoAddress   = "ConsulNoAddress"
	reasonRefused     = "ConsulRefused"
)

// problems are what an object's author should be told.
type problems struct{ byReason map[string]map[string]bool }

func (p *problems) add(reason, format string, args ...any) {
	if p.byReason == nil {
		p.byReason = map[string]map[string]bool{}
	}
	if p.byReason[reason] == nil {
		p.byReason[reason] = map[string]bool{}
	}
	p.byReason[reason][fmt.Sprintf(format, args...)] = true
}

func (p *problems) malformed(format string, args ...any) { p.add(reasonMalformed, format, args...) }

// messages returns one note for each reason, because the recorder merges Events that differ only in their note.
func (p *problems) messages() map[string]string {
	// The API server refuses a longer note.
	const longest = 1024
	messages := map[string]string{}
	for reason, texts := range p.byReason {
		note := strings.Join(slices.Sorted(maps.Keys(texts)), "; ")
		messages[reason] = strings.ToValidUTF8(note[:min(len(note), longest)], "")
	}
	return messages
}
