package imagetest

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Server is a registry on loopback that can be made to misbehave. Every
// repository of it has the same tags.
type Server struct {
	*httptest.Server
	Host string

	mutex    sync.Mutex
	tags     Tags
	blobs    Files
	fault    Fault
	requests []string
}

// A Fault sees each request, with the content that it asks for, and may answer it.
type Fault func(w http.ResponseWriter, r *http.Request, content []byte) (answered bool)

// Serve starts a plain-HTTP registry.
func Serve(t testing.TB, tags Tags) *Server { return serve(t, tags, httptest.NewServer) }

// ServeTLS starts one with a certificate that the system does not trust.
func ServeTLS(t testing.TB, tags Tags) *Server { return serve(t, tags, httptest.NewTLSServer) }

// ServeHTTP2 starts one like ServeTLS that speaks HTTP/2, as the large registries do.
func ServeHTTP2(t testing.TB, tags Tags) *Server {
	return serve(t, tags, func(handler http.Handler) *httptest.Server {
		server := httptest.NewUnstartedServer(handler)
		server.EnableHTTP2 = true
		server.StartTLS()
		return server
	})
}

func serve(t testing.TB, tags Tags, start func(http.Handler) *httptest.Server) *Server {
	s := &Server{tags: Tags{}, blobs: Files{}}
	for tag, i := range tags {
		s.Push(tag, i)
	}
	s.Server = start(s)
	s.Host = s.Listener.Addr().String()
	t.Cleanup(s.Close)
	return s
}

// Push adds or moves a tag.
func (s *Server) Push(tag string, i *Image) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.tags[tag] = i
	maps.Copy(s.blobs, i.Blobs)
}

// Inject sets the fault; nil ends it.
func (s *Server) Inject(fault Fault) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.fault = fault
}

// Count says how many requests had part in their "METHOD /PATH?QUERY".
func (s *Server) Count(part string) (count int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, request := range s.requests {
		if strings.Contains(request, part) {
			count++
		}
	}
	return count
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mutex.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.RequestURI())
	digest := r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:]
	if i := s.tags[digest]; i != nil {
		digest = i.Digest
	}
	content, found := s.blobs[BlobName(digest)]
	fault := s.fault
	s.mutex.Unlock()
	if found {
		w.Header().Set("Docker-Content-Digest", digest)
	}
	switch {
	case fault != nil && fault(w, r, content), r.URL.Path == "/v2/":
	case found:
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	default:
		http.Error(w, `{"errors":[{"code":"MANIFEST_UNKNOWN","message":"manifest unknown"}]}`, http.StatusNotFound)
	}
}

// At applies a fault only to paths that have part in them.
func At(part string, fault Fault) Fault {
	return func(w http.ResponseWriter, r *http.Request, content []byte) bool {
		return strings.Contains(r.URL.Path, part) && fault(w, r, content)
	}
}

// Hang sends half of the content, says so, and waits for the client to go.
func Hang(reached chan<- struct{}) Fault {
	return func(w http.ResponseWriter, r *http.Request, content []byte) bool {
		_, _ = w.Write(content[:len(content)/2])
		_ = http.NewResponseController(w).Flush()
		select {
		case reached <- struct{}{}:
		case <-r.Context().Done():
		}
		<-r.Context().Done()
		return true
	}
}

// Corrupt changes one byte.
func Corrupt(w http.ResponseWriter, _ *http.Request, content []byte) bool {
	content = bytes.Clone(content)
	content[len(content)/2] ^= 1
	_, _ = w.Write(content)
	return true
}
