package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/websocket"
)

// serve is a web app on $PORT that dies at once of SIGTERM, so a proxy must have
// drained it. With "offer-h2c" it accepts an upgrade, and with "deaf" it outlives SIGTERM.
func serve(args []string) {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	go func() {
		<-stop
		fmt.Println("got SIGTERM")
		if !slices.Contains(args, "deaf") {
			os.Exit(0)
		}
	}()
	host, _ := os.Hostname()
	routes := http.NewServeMux()
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "h2c" && slices.Contains(args, "offer-h2c") {
			w.Header()["Connection"], w.Header()["Upgrade"] = []string{"Upgrade"}, []string{"h2c"}
			w.WriteHeader(http.StatusSwitchingProtocols)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprint(w, os.Getenv("K_REVISION"))
	})
	routes.HandleFunc("/request", func(w http.ResponseWriter, r *http.Request) {
		r.Header["Host"], r.Header["Proto"], r.Header["Uri"] = []string{
			r.Host,
		}, []string{
			r.Proto,
		}, []string{
			r.RequestURI,
		}
		_ = json.NewEncoder(w).Encode(r.Header)
	})
	// This names the instance, and then lasts as long as the request's body.
	routes.HandleFunc("/hold", func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		w.Header().Set("Instance", host)
		_, _ = controller.EnableFullDuplex(), controller.Flush()
		_, _ = io.Copy(w, r.Body)
	})
	routes.HandleFunc("/silent", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	routes.HandleFunc("/crash", func(http.ResponseWriter, *http.Request) {
		fmt.Println("out of cheese")
		os.Exit(3)
	})
	routes.Handle("/socket", websocket.Handler(func(socket *websocket.Conn) { _, _ = io.Copy(socket, socket) }))
	var probes atomic.Int64
	routes.HandleFunc("/probe", func(w http.ResponseWriter, _ *http.Request) {
		// So slow an answer is likely to be overtaken by a freeze.
		time.Sleep(150 * time.Millisecond)
		_, _ = fmt.Fprint(w, probes.Add(1))
	})
	server := &http.Server{
		Addr:              ":" + cmp.Or(os.Getenv("PORT"), "8080"),
		Handler:           routes,
		Protocols:         &http.Protocols{},
		ReadHeaderTimeout: time.Minute,
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	check(server.ListenAndServe())
}
