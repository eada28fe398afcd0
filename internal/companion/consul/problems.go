package consul

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/notice"
)

// The reasons of Warning Events.
const (
	reasonMalformed   = "ConsulKeyMalformed"
	reasonCheckNotRun = "ConsulCheckNotRun"
	reasonNoAddress   = "ConsulNoAddress"
	reasonNameTaken   = "ConsulNameTaken"
	reasonRefused     = "ConsulRefused"
)

// problems are the messages for an object's author, by reason.
type problems map[string][]string

func (p problems) add(reason, format string, args ...any) {
	p[reason] = append(p[reason], fmt.Sprintf(format, args...))
}

func (p problems) malformed(format string, args ...any) { p.add(reasonMalformed, format, args...) }

// warning is an Event. A new object under an old name has another UID, and so gets its own.
type warning struct {
	notice.Notice
	uid types.UID
}

// warnings returns one for each reason, because the recorder merges Events that differ only in their note.
func (p problems) warnings(uid types.UID) (warnings []warning) {
	for reason, messages := range p {
		// Clipped already, since it is remembered for as long as the problem stands.
		note := notice.Clip(strings.Join(sets.List(sets.New(messages...)), "; "))
		warnings = append(warnings, warning{notice.Notice{Warning: true, Reason: reason, Note: note}, uid})
	}
	return warnings
}
