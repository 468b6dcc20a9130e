package stream

import (
	"context"
	"io"
)

const (
	chunkSize   = 256 << 10
	chunksAhead = 8
)

// Ahead reads from what open returns in another goroutine, so that
// decompression overlaps the caller's work, and so that the end of ctx
// interrupts even a read from a pipe. The goroutine lasts until the stream or
// ctx ends.
func Ahead(ctx context.Context, open func() (io.ReadCloser, error)) io.Reader {
	a := &aheadReader{ctx: ctx, full: make(chan chunk, chunksAhead), free: make(chan []byte, chunksAhead)}
	for range chunksAhead {
		a.free <- nil
	}
	go a.fill(open)
	return a
}

type chunk struct {
	data []byte
	err  error
}

type aheadReader struct {
	ctx     context.Context
	full    chan chunk
	free    chan []byte
	current chunk
	offset  int
}

func (a *aheadReader) fill(open func() (io.ReadCloser, error)) {
	source, err := open()
	if err != nil {
		a.full <- chunk{err: err}
		return
	}
	defer func() { _ = source.Close() }()
	for err == nil {
		var buffer []byte
		select {
		case buffer = <-a.free:
		case <-a.ctx.Done():
			return
		}
		if buffer == nil {
			buffer = make([]byte, chunkSize)
		}
		// io.ReadFull could not tell a short last chunk from a cut stream.
		size := 0
		for size < chunkSize && err == nil {
			var n int
			n, err = source.Read(buffer[size:chunkSize])
			size += n
		}
		a.full <- chunk{buffer[:size], err}
	}
}

func (a *aheadReader) Read(p []byte) (int, error) {
	for a.offset == len(a.current.data) {
		if a.current.err != nil {
			return 0, a.current.err
		}
		if a.current.data != nil {
			a.free <- a.current.data
		}
		select {
		case a.current = <-a.full:
		case <-a.ctx.Done():
		}
		a.offset = 0
		if a.ctx.Err() != nil {
			a.current = chunk{err: context.Cause(a.ctx)}
		}
	}
	n := copy(p, a.current.data[a.offset:])
	a.offset += n
	return n, nil
}
