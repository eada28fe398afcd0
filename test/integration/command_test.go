package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed"
	"github.com/kube-vip-balancer/kube-vip-balancer/test/bed/bedtest"
)

// command is a run of one of the operator's commands. Its output has the site's short node names.
type command struct {
	site *site
	cmd  *exec.Cmd

	mu     sync.Mutex
	output bytes.Buffer
}

func (s *site) start(line string, verbatim ...string) *command {
	s.Helper()
	path, err := bed.ProductBinary()
	s.Must(err)
	args := append(strings.Fields(s.name(line)), verbatim...)
	c := &command{site: s, cmd: exec.CommandContext(s.Context(), path, args...)}
	c.cmd.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig)
	c.cmd.Stdout, c.cmd.Stderr = c, c
	s.Must(c.cmd.Start())
	return c
}

func (c *command) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output.Write(text)
}

// text is the output so far, with each run of white space as one space.
func (c *command) text() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(strings.Fields(c.site.short(c.output.String())), " ")
}

func (c *command) says(phrases ...string) error {
	for _, phrase := range phrases {
		if text := c.text(); !strings.Contains(text, phrase) {
			return fmt.Errorf("%v does not say %q: %s", c.cmd.Args[1:], phrase, text)
		}
	}
	return nil
}

func (c *command) soonSays(phrases ...string) {
	c.site.Helper()
	c.site.Eventually(func() error { return c.says(phrases...) })
}

func (c *command) ends(status int, phrases ...string) *command {
	c.site.Helper()
	_ = c.cmd.Wait()
	c.site.Must(bedtest.Equal(fmt.Sprintf("exit status of %v (%s)", c.cmd.Args[1:], c.text()),
		c.cmd.ProcessState.ExitCode(), status))
	c.site.Must(c.says(phrases...))
	return c
}

func (s *site) run(line string, status int, phrases ...string) *command {
	s.Helper()
	return s.start(line).ends(status, phrases...)
}

// reports runs a command again and again, until it says the phrases.
func (s *site) reports(line string, phrases ...string) {
	s.Helper()
	s.Eventually(func() error {
		c := s.start(line)
		_ = c.cmd.Wait()
		return c.says(phrases...)
	})
}

func (c *command) decode(into any) {
	c.site.Helper()
	c.site.Must(json.Unmarshal([]byte(c.text()), into))
}
