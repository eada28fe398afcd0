// Command answer tells every HTTP client its argument. Without one it only waits, as a pod's sandbox does.
//
// A client that asks for /session keeps it serving after SIGTERM, until that client asks for /exit.
package main

import (
	"context"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
)

func main() {
	stopping, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	var inSession atomic.Bool
	exit := make(chan struct{}, 1)
	server := &http.Server{Addr: ":8080", Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/session":
			inSession.Store(true)
		case "/exit":
			exit <- struct{}{}
		}
		if stopping.Err() != nil {
			w.Header().Set("Stopping", "true")
		}
		_, _ = io.WriteString(w, os.Args[1])
	})}
	if len(os.Args) > 1 {
		go func() { log.Print(server.ListenAndServe()) }()
	}
	<-stopping.Done()
	if inSession.Load() {
		<-exit
		log.Print(server.Shutdown(context.Background()))
	}
}
