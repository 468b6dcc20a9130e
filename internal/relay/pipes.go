package relay

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	pipeBytes = 1 << 20
	// maxPipes bounds what connections with slow readers can hold. The others then copy through memory.
	maxPipes     = 16
	maxIdlePipes = 4
)

type pipe struct{ read, write int }

// A pipePool keeps empty pipes for reuse.
type pipePool struct {
	idle chan *pipe
	// room is how many more may be made.
	room atomic.Int32
}

// pipes is shared by the whole process, as its descriptors are.
var pipes = sync.OnceValue(func() *pipePool {
	pool := &pipePool{idle: make(chan *pipe, maxIdlePipes)}
	pool.room.Store(int32(min(maxPipes, descriptorLimit()/128)))
	return pool
})

// take returns nil if no pipe can be had.
func (pool *pipePool) take() *pipe {
	select {
	case p := <-pool.idle:
		return p
	default:
	}
	var ends [2]int
	if pool.room.Add(-1) < 0 || unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		pool.room.Add(1)
		return nil
	}
	// A smaller pipe only takes more calls.
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, pipeBytes)
	return &pipe{read: ends[0], write: ends[1]}
}

// put takes back a pipe that is empty.
func (pool *pipePool) put(p *pipe) {
	select {
	case pool.idle <- p:
	default:
		pool.discard(p)
	}
}

func (pool *pipePool) discard(p *pipe) {
	_ = unix.Close(p.read)
	_ = unix.Close(p.write)
	pool.room.Add(1)
}
