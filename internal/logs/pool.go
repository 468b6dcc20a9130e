package logs

import "sync"

// A bufferPool lets a flood make no garbage, and an app that has gone quiet hold no buffer.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) get() []byte {
	if buffer, reused := p.pool.Get().(*[]byte); reused {
		return (*buffer)[:0]
	}
	return nil
}

func (p *bufferPool) put(buffer []byte) {
	if cap(buffer) > 0 && cap(buffer) <= 2*writeSize {
		p.pool.Put(&buffer)
	}
}
