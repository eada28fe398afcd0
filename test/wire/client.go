//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	askPort = 7000
	// socketBuffer holds what arrives at the most Services while this process is held up.
	socketBuffer = 16 << 20
)

// askInterval gives 100 questions a second to each VIP, or fewer to hundreds, which would take a core. Outcomes need
// fewer too, and their many clusters need the processor. So does a long run.
func (c *cluster) askInterval(vips int) time.Duration {
	least := time.Second / 100
	switch {
	case c.layout.has(enduring):
		least = time.Second / 10
	case c.opts.outcomesOnly:
		least = time.Second / 25
	}
	return min(max(least, time.Duration(vips)*200*time.Microsecond), time.Second/10)
}

// addClient keeps few packets waiting for a VIP's ARP reply. Else they fill the socket, and hold up the other VIPs.
func (c *cluster) addClient() (*host, error) {
	h, err := addHost("client", c.addresses(clientAddress))
	if err != nil {
		return nil, err
	}
	return h, h.inside(func() (err error) {
		for _, address := range c.addresses(clientAddress) {
			setting := fmt.Sprintf("/proc/sys/net/ipv%s/neigh/%s/unres_qlen", ipVersion(address), hostInterface)
			err = errors.Join(err, os.WriteFile(setting, []byte("1"), 0o600))
		}
		return err
	})
}

func ipVersion(address netip.Addr) string {
	if address.Is4() {
		return "4"
	}
	return "6"
}

// ask sends "<number> <vip>" to each VIP until ctx ends, and records each reply, "<number> <node>".
func (c *cluster) ask(ctx context.Context, vips []netip.Addr) error {
	sockets := make([]*net.UDPConn, len(vips))
	err := c.client.inside(func() error {
		for i, vip := range vips {
			socket, err := net.ListenUDP("udp"+ipVersion(vip), nil)
			if err != nil {
				return err
			}
			sockets[i] = socket
			context.AfterFunc(ctx, func() { _ = socket.Close() })
			go c.recorder.receiveAnswers(socket, vip)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("open the client's sockets: %w", err)
	}
	go func() {
		for tick := time.Tick(c.askInterval(len(vips))); ctx.Err() == nil; <-tick {
			for i, vip := range vips {
				c.recorder.sendQuestion(sockets[i], vip)
			}
		}
	}()
	return nil
}

func (r *recorder) sendQuestion(socket *net.UDPConn, vip netip.Addr) {
	var number int
	r.with(vip, func(h *history) {
		number = len(h.questions)
		h.questions = append(h.questions, question{asked: time.Now()})
	})
	// A question that cannot be sent stays unanswered, which is what the client sees.
	_, _ = socket.WriteToUDPAddrPort(fmt.Appendf(nil, "%d %s", number, vip), netip.AddrPortFrom(vip, askPort))
}

func (r *recorder) receiveAnswers(socket *net.UDPConn, vip netip.Addr) {
	for {
		number, node, _, err := receive(socket)
		if err != nil {
			return
		}
		r.with(vip, func(h *history) { h.answer(number, node, time.Now()) })
	}
}

// answerClient plays the node's pods, in the calling thread's namespace.
func (r *recorder) answerClient(node string) error {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = enlargeBuffer(int(fd)) })
		return errors.Join(controlErr, err)
	}}
	listener, err := config.ListenPacket(context.Background(), "udp", fmt.Sprintf(":%d", askPort))
	if err != nil {
		return err
	}
	socket := listener.(*net.UDPConn)
	go func() {
		for {
			number, text, asker, err := receive(socket)
			if err != nil {
				return
			}
			if vip, err := netip.ParseAddr(text); err == nil && r.serves(backend{vip, node}) && r.chosenPodAnswers(vip) {
				_, _ = socket.WriteToUDPAddrPort(fmt.Appendf(nil, "%d %s", number, node), asker)
			}
		}
	}()
	return nil
}

func enlargeBuffer(socket int) error {
	return syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_RCVBUFFORCE, socketBuffer)
}

func receive(socket *net.UDPConn) (number int, text string, from netip.AddrPort, err error) {
	var buffer [128]byte
	n, from, err := socket.ReadFromUDPAddrPort(buffer[:])
	if err == nil {
		digits, rest, _ := strings.Cut(string(buffer[:n]), " ")
		number, err = strconv.Atoi(digits)
		text = rest
	}
	return number, text, from, err
}
