// Command record gives pods to a running kubelet, and writes
// down what comes of each. scripts/kubelet/node.sh runs it.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"time"

	"podinit/e2e/kubelet"
)

func main() {
	images := flag.String("write-images", "", "only write the image archives into `DIR`")
	pods := flag.String("pods", "", "take the pods that the arguments name from `DIR`")
	atOnce := flag.Int("at-once", 8, "run `N` pods at once: few enough that each starts well within its deadline")
	server := flag.String("server", "", "the API server's `URL`")
	output := flag.String("output", "", "write the records into `DIR`")
	versions := flag.String("versions", "", "note `TEXT` in each record")
	certificate := flag.String("certificate", "", "the API server's certificate `FILE`")
	token := flag.String("token", "", "the `FILE` with the API server's token")
	flag.Parse()

	var err error
	r := &recorder{podsDir: *pods, outputDir: *output, versions: *versions}
	if *images != "" {
		err = writeImages(*images)
	} else if r.cluster, err = connect(*server, *certificate, *token); err == nil {
		err = r.recordAll(flag.Args(), *atOnce)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "record:", err)
		os.Exit(1)
	}
}

func writeImages(dir string) error {
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return err
	}
	if _, err := kubelet.WriteImages(dir, busybox); err != nil {
		return err
	}
	catatonit, err := exec.LookPath("catatonit")
	if err != nil {
		return err
	}
	return kubelet.WritePauseImage(dir, catatonit)
}

type recorder struct {
	cluster                      cluster
	podsDir, outputDir, versions string
	// cpu is held by a pod that requests CPU. The kubelet would refuse more than its one core holds.
	cpu sync.Mutex
}

func (r *recorder) recordAll(names []string, atOnce int) error {
	failures := make([]error, len(names))
	slots := make(chan struct{}, atOnce)
	var running sync.WaitGroup
	for i, name := range names {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			if err := r.record(name); err != nil {
				failures[i] = fmt.Errorf("%s: %w", name, err)
			}
		})
	}
	running.Wait()
	return errors.Join(failures...)
}

// ids matches the id of a container and the uid of a pod.
var ids = regexp.MustCompile(`[0-9a-f]{64}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

func (r *recorder) record(name string) error {
	manifest, err := os.ReadFile(kubelet.File(r.podsDir, name))
	if err != nil {
		return err
	}
	if bytes.Contains(manifest, []byte("cpu:")) {
		r.cpu.Lock()
		defer r.cpu.Unlock()
	}
	began := time.Now()
	outcome, err := follow(r.cluster, name, string(manifest))
	if err != nil {
		return err
	}
	fmt.Printf("  %-36s %-9s %3.0f s\n", name, outcome.Phase, time.Since(began).Seconds())
	outcome.RecordedWith = r.versions
	text, err := outcome.Encode()
	if err != nil {
		return err
	}
	return os.WriteFile(kubelet.File(r.outputDir, name), ids.ReplaceAll(text, []byte("ID")), 0o644)
}
