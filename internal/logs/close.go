package logs

import "slices"

// Close passes on what is left of the output of an app that has gone, and then frees its pipes and its
// store, which is one of those sinks. It blocks for as long as the reader does.
func (o *Output) Close(stores *Sinks) {
	o.Flush()
	for _, s := range o.streams {
		// The read end waits for its pump to let go.
		_ = s.write.Close()
		_ = s.read.Close()
		s.sink.mu.Lock()
		s.readFD = -1
		s.sink.mu.Unlock()
	}
	o.store.Close()
	stores.mu.Lock()
	defer stores.mu.Unlock()
	stores.all = slices.DeleteFunc(slices.Clone(stores.all), func(s *Sink) bool { return s == o.store })
}
