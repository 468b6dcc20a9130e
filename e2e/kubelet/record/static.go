package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"podinit/e2e/kubelet"
)

const (
	podListURL = "http://127.0.0.1:10255/pods"
	// staticInterval keeps the polling from taking up an emulated processor.
	staticInterval = 3 * time.Second
)

// staticPods is a kubelet with no API server, which an emulated machine would take minutes to start.
type staticPods struct {
	dir string

	mu       sync.Mutex
	listedAt time.Time
	list     podList
}

type podList struct {
	Items []struct {
		kubelet.Pod
		Metadata struct{ Name string }
	}
}

func (s *staticPods) start(name, manifest string) (podPath string, err error) {
	// The kubelet ignores a file whose name begins with a dot.
	partial := filepath.Join(s.dir, "."+name)
	if err := os.WriteFile(partial, []byte(manifest), 0o644); err != nil {
		return "", err
	}
	return name + "-" + nodeName, os.Rename(partial, kubelet.File(s.dir, name))
}

func (s *staticPods) stop(string) error {
	return errors.New("a static pod has no status once it is stopped, so it must end by itself")
}

// status is empty until the kubelet is up and knows the pod.
func (s *staticPods) status(podPath string) (kubelet.Pod, error) {
	time.Sleep(staticInterval)
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.listedAt) > staticInterval {
		if err := s.refresh(); err != nil {
			return kubelet.Pod{}, err
		}
	}
	for _, item := range s.list.Items {
		if item.Metadata.Name == podPath {
			return item.Pod, nil
		}
	}
	return kubelet.Pod{}, nil
}

func (s *staticPods) refresh() error {
	s.list = podList{}
	response, err := http.Get(podListURL)
	s.listedAt = time.Now()
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	return json.NewDecoder(response.Body).Decode(&s.list)
}
