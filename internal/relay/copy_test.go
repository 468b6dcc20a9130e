package relay

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
)

// joined returns the two outer ends of a relayed connection.
func joined(t *testing.T, host *net.TCPListener) (client, app *net.TCPConn) {
	t.Helper()
	var outer, inner [2]*net.TCPConn
	for i := range outer {
		outer[i] = dial(t, host)
		conn, err := host.AcceptTCP()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		inner[i] = conn
	}
	go Join(inner[0], inner[1])
	return outer[0], outer[1]
}

// Readers that stall keep their pipes, so the later connections copy through memory.
func TestStreamsArriveWholeWhenThePipesRunOut(t *testing.T) {
	host := listen(t)
	sent := make([]byte, 16<<20)
	_, _ = rand.Read(sent)
	var apps []*net.TCPConn
	for range maxPipes + 4 {
		client, app := joined(t, host)
		apps = append(apps, app)
		go func() {
			_, _ = client.Write(sent)
			_ = client.CloseWrite()
		}()
	}
	for pipes().room.Load() > 0 {
		runtime.Gosched()
	}
	var readers sync.WaitGroup
	for i, app := range apps {
		readers.Go(func() {
			rest, buffer := sent, make([]byte, 64<<10)
			for {
				n, err := app.Read(buffer)
				var same bool
				rest, same = bytes.CutPrefix(rest, buffer[:n])
				if !same || err != nil && len(rest) > 0 {
					t.Errorf("stream %d went wrong %d bytes before its end: %v", i, len(rest), err)
				}
				if !same || err != nil {
					return
				}
			}
		})
	}
	readers.Wait()
}

func TestAnIdleConnectionHoldsNoPipeAndNoBuffer(t *testing.T) {
	const connections = 200
	usage := func() (descriptors, memory int) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		open, _ := os.ReadDir("/proc/self/fd")
		return len(open), int(stats.HeapAlloc + stats.StackInuse)
	}
	host := listen(t)
	descriptorsBefore, memoryBefore := usage()
	for range connections {
		client, app := joined(t, host)
		for _, way := range [][2]*net.TCPConn{{client, app}, {app, client}} {
			_, _ = way[0].Write([]byte("word"))
			if _, err := io.ReadFull(way[1], make([]byte, 4)); err != nil {
				t.Fatal(err)
			}
		}
	}
	descriptors, memory := usage()
	// Two of each four are the test's own ends.
	if extra := descriptors - descriptorsBefore - 4*connections; extra > 2*maxPipes {
		t.Errorf("%d descriptors are open besides the sockets", extra)
	}
	if each := (memory - memoryBefore) / connections; each > chunkBytes*3/4 {
		t.Errorf("a connection holds %d bytes", each)
	}
}
