package relay

// AwaitIdle returns once no connection is open.
func (l *Limits) AwaitIdle() {
	for {
		l.mu.Lock()
		if l.freed == nil {
			l.freed = make(chan struct{})
		}
		used, freed := l.used, l.freed
		l.mu.Unlock()
		if used == 0 {
			return
		}
		<-freed
	}
}
