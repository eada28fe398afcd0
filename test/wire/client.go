//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"
)

const (
	askPort     = 7000
	askInterval = time.Second / 25
)

// ask sends "<number> <vip>" to the VIP until ctx ends, and records each reply, "<number> <node>".
func (c *cluster) ask(ctx context.Context, vip netip.Addr) error {
	// A socket per VIP, because datagrams that wait for one VIP's ARP reply use up the send buffer.
	var socket *net.UDPConn
	network := "udp4"
	if vip.Is6() {
		network = "udp6"
	}
	err := c.client.inside(func() (err error) {
		socket, err = net.ListenUDP(network, nil)
		return err
	})
	if err != nil {
		return fmt.Errorf("open the client's socket: %w", err)
	}
	go c.recorder.sendQuestions(ctx, socket, vip)
	go c.recorder.receiveAnswers(socket, vip)
	return nil
}

func (r *recorder) sendQuestions(ctx context.Context, socket *net.UDPConn, vip netip.Addr) {
	defer func() { _ = socket.Close() }()
	ticker := time.NewTicker(askInterval)
	defer ticker.Stop()
	for ; ctx.Err() == nil; <-ticker.C {
		var number int
		r.with(vip, func(h *history) {
			number = len(h.questions)
			h.questions = append(h.questions, question{asked: time.Now()})
		})
		// A question that cannot be sent stays unanswered, which is what the client sees.
		_ = socket.SetWriteDeadline(time.Now().Add(answerTimeout))
		_, _ = socket.WriteToUDPAddrPort(fmt.Appendf(nil, "%d %s", number, vip), netip.AddrPortFrom(vip, askPort))
	}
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
	socket, err := net.ListenUDP("udp", &net.UDPAddr{Port: askPort})
	if err != nil {
		return err
	}
	go func() {
		for {
			number, text, client, err := receive(socket)
			if err != nil {
				return
			}
			if vip, err := netip.ParseAddr(text); err == nil && r.serves(backend{vip, node}) {
				_, _ = socket.WriteToUDPAddrPort(fmt.Appendf(nil, "%d %s", number, node), client)
			}
		}
	}()
	return nil
}

func receive(socket *net.UDPConn) (number int, text string, from netip.AddrPort, err error) {
	var buffer [128]byte
	n, from, err := socket.ReadFromUDPAddrPort(buffer[:])
	if err == nil {
		_, err = fmt.Sscan(string(buffer[:n]), &number, &text)
	}
	return number, text, from, err
}
