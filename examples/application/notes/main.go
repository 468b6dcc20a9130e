// Command notes is a small web app. It keeps notes in PostgreSQL, and counts visits in Redis.
//
//	notes migrate   creates the table
//	notes serve     answers on port 8000
//
// It finds PostgreSQL by the usual PG* variables, and Redis by REDIS_ADDRESS.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "github.com/lib/pq"
)

func main() {
	db, err := sql.Open("postgres", "sslmode=disable connect_timeout=5")
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	switch os.Args[len(os.Args)-1] {
	case "migrate":
		err = migrate(db)
	case "serve":
		err = serve(db)
	default:
		err = errors.New("usage: notes migrate|serve")
	}
	if err != nil {
		log.Fatal(err)
	}
}

// migrate waits for the database, since Kubernetes starts everything at once.
func migrate(db *sql.DB) error {
	deadline := time.Now().Add(2 * time.Minute)
	for db.Ping() != nil && time.Now().Before(deadline) {
		time.Sleep(250 * time.Millisecond)
	}
	_, err := db.Exec("CREATE TABLE IF NOT EXISTS notes (id bigserial PRIMARY KEY, body text NOT NULL)")
	return err
}

// serve answers requests until SIGTERM, and then finishes those that are open.
func serve(db *sql.DB) error {
	handle := func(pattern string, answer func(*http.Request) (string, error)) {
		http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			text, err := answer(r)
			if err != nil {
				log.Printf("%s: %v", pattern, err)
				http.Error(w, "try again later", http.StatusServiceUnavailable)
				return
			}
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, _ = fmt.Fprintln(w, text)
		})
	}
	query := func(statement string, args ...any) (text string, err error) {
		err = db.QueryRow(statement, args...).Scan(&text)
		return text, err
	}
	handle("GET /{$}", func(*http.Request) (string, error) {
		visit, err := countVisit()
		return fmt.Sprintf("notes %s, visit %d", os.Getenv("VERSION"), visit), err
	})
	handle("GET /notes", func(*http.Request) (string, error) {
		return query(`SELECT coalesce(string_agg(body, E'\n' ORDER BY id), '') FROM notes`)
	})
	handle("POST /notes", func(r *http.Request) (string, error) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return "", err
		}
		return query("INSERT INTO notes (body) VALUES ($1) RETURNING id", string(body))
	})
	// The app is ready once the migration has run.
	handle("GET /ready", func(*http.Request) (string, error) { return query("SELECT EXISTS (SELECT FROM notes)") })

	server := &http.Server{Addr: ":8000", ReadHeaderTimeout: time.Minute}
	stopping, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-stopping.Done():
		return server.Shutdown(context.Background())
	}
}

// countVisit sends Redis one inline command.
func countVisit() (visit int, err error) {
	const timeout = 30 * time.Second
	conn, err := net.DialTimeout("tcp", os.Getenv("REDIS_ADDRESS"), timeout)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if _, err := io.WriteString(conn, "INCR visits\r\n"); err != nil {
		return 0, err
	}
	_, err = fmt.Fscanf(conn, ":%d", &visit)
	return visit, err
}
