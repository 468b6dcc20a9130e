package fullcall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"podinit/internal/full"
)

const errRefused = Sentinel("refused")

// TestMain makes this binary the full program, and so the child of each call.
func TestMain(m *testing.M) {
	full.Enter()
	if Name() == "" {
		os.Exit(m.Run())
	}
	_ = Serve(func(request string) (string, error) {
		switch request {
		case "refuse":
			return "", fmt.Errorf("the job was %w", errRefused)
		case "crash":
			os.Exit(1)
		case "hang":
			time.Sleep(time.Hour)
		}
		text, err := io.ReadAll(File())
		return request + string(text), err
	})
}

func TestTheChildGetsTheRequestAndTheFile(t *testing.T) {
	file, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_, _ = writer.WriteString(" and file")
	_ = writer.Close()
	var reply string
	err = Call{Name: "test", File: file}.Do(t.Context(), "request", &reply)
	if err != nil || reply != "request and file" {
		t.Errorf("got %q, %v", reply, err)
	}
}

func TestAnErrorKeepsItsTextAndItsSentinel(t *testing.T) {
	err := Call{Name: "test"}.Do(t.Context(), "refuse", nil)
	if !errors.Is(err, errRefused) || errors.Is(err, Sentinel("other")) || err.Error() != "the job was refused" {
		t.Errorf("got %v", err)
	}
}

func TestAChildThatDiesIsAnError(t *testing.T) {
	err := Call{Name: "test"}.Do(t.Context(), "crash", nil)
	if err == nil || !strings.Contains(err.Error(), "`podinit test` ended without an answer") {
		t.Errorf("got %v", err)
	}
}

func TestTheContextEndsTheChild(t *testing.T) {
	ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, errRefused)
	defer cancel()
	if err := (Call{Name: "test"}).Do(ctx, "hang", nil); !errors.Is(err, errRefused) {
		t.Errorf("got %v", err)
	}
}
