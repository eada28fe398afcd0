package standin

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
)

var errKilled = errors.New("kube-vip was killed")

// apiLink is the stand-in's way to the API server, which a test can cut.
type apiLink struct {
	sever   context.CancelFunc
	severed <-chan struct{}

	mu sync.Mutex
	// restored is nil while the link is up.
	restored chan struct{}
}

func newAPILink() *apiLink {
	ctx, sever := context.WithCancel(context.Background())
	return &apiLink{sever: sever, severed: ctx.Done()}
}

func (l *apiLink) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.restored == nil {
		l.restored = make(chan struct{})
	}
}

func (l *apiLink) restore() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.restored != nil {
		close(l.restored)
		l.restored = nil
	}
}

// pass blocks while the link is cut.
func (l *apiLink) pass(ctx context.Context) error {
	l.mu.Lock()
	restored := l.restored
	l.mu.Unlock()
	if restored != nil {
		select {
		case <-restored:
		case <-l.severed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	select {
	case <-l.severed:
		return errKilled
	default:
		return nil
	}
}

func (l *apiLink) wrap(next http.RoundTripper) http.RoundTripper {
	return linkTransport{l, next}
}

type linkTransport struct {
	link *apiLink
	next http.RoundTripper
}

func (t linkTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.link.pass(request.Context()); err != nil {
		return nil, err
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Body = linkBody{response.Body, t.link, request.Context()}
	return response, nil
}

// linkBody holds back the events of a watch that was opened before the cut.
type linkBody struct {
	io.ReadCloser
	link *apiLink
	ctx  context.Context
}

func (b linkBody) Read(buffer []byte) (int, error) {
	n, readErr := b.ReadCloser.Read(buffer)
	if err := b.link.pass(b.ctx); err != nil {
		return 0, err
	}
	return n, readErr
}
