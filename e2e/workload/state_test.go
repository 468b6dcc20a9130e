package workload

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func TestFoldersThatPodinitDidNotMakeAreLeftAlone(t *testing.T) {
	s := newSubject(t, idlers("replicas: 0", "one"))
	files := []string{
		"workloads/api/file.yaml", "workloads/db/desired.json", "workloads/web/results/1", "workloads/web/lock",
		"images/logo.png", "images/tmp/sketch.png",
	}
	for _, file := range files {
		s.Must(os.MkdirAll(filepath.Dir(s.Path("project/"+file)), 0o755))
		s.Write("project/"+file, "mine")
	}
	s.Must(os.Mkdir(s.Path("project/workloads/empty"), 0o755))
	s.Equal(s.Do(0, "gc", "--root", "project")+s.Do(0, "image", "prune", "--all", "--root", "project"), "")
	for _, name := range []string{"api", "db", "web", "empty"} {
		s.Contains(s.Do(125, "apply", "pod.yaml", "--root", "project", "--name", name), "was not made by podinit")
		s.Do(125, "rm", "--force", "--root", "project", name)
	}
	writeImage(s, "one")
	s.Contains(s.Do(125, "image", "import", "oci:one", "--root", "project"), "is not an image store")
	for _, file := range files {
		s.Equal(s.Read("project/"+file), "mine")
	}
	images, err := os.Stat(s.Path("project/images"))
	s.Must(err)
	s.Equal(fmt.Sprint(images.Mode().Perm(), s.Exists("project/workloads/empty")), "-rwxr-xr-x true")

	// A file that someone has put beside podinit's own stays too.
	s.Do(0, "apply", "pod.yaml", "--root", "project", "--name", s.Name)
	s.Write("project/workloads/"+s.Name+"/notes", "mine")
	s.Do(0, "rm", "--force", "--root", "project", s.Name)
	left, _ := filepath.Glob(s.Path("project/workloads/" + s.Name + "/*"))
	s.Equal(fmt.Sprint(left), "["+s.Path("project/workloads/"+s.Name+"/notes")+"]")
}

// repeat runs commands in a loop until the returned function is called, which gives all their output.
func (s subject) repeat(commands ...[]string) (stop func() string) {
	done := make(chan struct{})
	var loops sync.WaitGroup
	outputs := make([][]byte, len(commands))
	for i, command := range commands {
		loops.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					out, _ := s.Command(command...).CombinedOutput()
					outputs[i] = append(outputs[i], out...)
				}
			}
		})
	}
	return sync.OnceValue(func() string {
		close(done)
		loops.Wait()
		return fmt.Sprintf("%s", outputs)
	})
}

func (s subject) lacks(text string, parts ...string) {
	for line := range strings.Lines(text) {
		for _, part := range parts {
			if strings.Contains(line, part) {
				s.Fatalf("a command said: %s", line)
			}
		}
	}
}

func TestCommandsThatRaceOnOneNameTellTheTruth(t *testing.T) {
	t.Parallel()
	lies := []string{"Lost", "left no result", "Interrupted", "Unknown", "already running", "is running;", "not answer"}
	t.Run("a Job that is run again and again", func(t *testing.T) {
		s := newSubject(t, job("completions: 1", template("true", never, "")))
		stop := s.repeat([]string{"gc"}, []string{"ps"}, []string{"wait", s.Name}, []string{"why", s.Name})
		defer stop()
		for range 25 {
			s.Do(0, "run", "-q", "pod.yaml", "--name", s.Name)
		}
		s.lacks(stop(), lies...)
	})
	t.Run("a pod that is run again and again", func(t *testing.T) {
		s := newSubject(t, "apps: [{name: a, rootfs: fs, command: ['true']}]")
		stop := s.repeat([]string{"gc"}, []string{"ps"}, []string{"wait", s.Name}, []string{"why", s.Name})
		defer stop()
		for range 40 {
			s.Do(0, "run", "-q", "pod.yaml", "--name", s.Name)
		}
		s.lacks(stop(), lies...)
	})
	t.Run("applies at once", func(t *testing.T) {
		s := newSubject(t, idlers("replicas: 0", "one"))
		stop := s.repeat([]string{"gc"}, []string{"ps"})
		defer stop()
		for range 8 {
			outputs := make([][]byte, 4)
			var applies sync.WaitGroup
			for i := range outputs {
				applies.Go(func() { outputs[i], _ = s.Command("apply", "pod.yaml", "--name", s.Name).CombinedOutput() })
			}
			applies.Wait()
			s.Equal(sortedLines(strings.ReplaceAll(string(bytes.Join(outputs, nil)), "deployment/"+s.Name+" ", "")),
				"created,unchanged,unchanged,unchanged")
			s.Do(0, "stop", s.Name)
		}
		s.lacks(stop(), lies...)
	})
}

func TestAWorkloadRefusesAnOperatorsFileThatItCannotReadAgain(t *testing.T) {
	s := newSubject(t, idlers("replicas: 0", "one"))
	s.Write("config.yaml", "allow: {privileged: false}")
	file, err := os.Open(s.Path("config.yaml"))
	s.Must(err)
	defer func() { _ = file.Close() }()
	for _, stdin := range []io.Reader{file, strings.NewReader("allow: {privileged: false}")} {
		apply := s.Command("apply", "pod.yaml", "--name", s.Name, "--config", "/dev/stdin")
		apply.Stdin = stdin
		out, _ := apply.CombinedOutput()
		s.Contains(
			string(out),
			"--config: a workload reads /dev/stdin again for each pod, so it must be a regular file",
		)
	}
	s.Must(os.Symlink("config.yaml", s.Path("link.yaml")))
	s.Do(0, "apply", "pod.yaml", "--name", s.Name, "--config", "link.yaml")
}

func TestARefusedRunLeavesALiveWorkloadsReportsAlone(t *testing.T) {
	s := newSubject(t, idlers("replicas: 0", "one"))
	reports := []string{"--result", "result", "--events", "events"}
	s.Do(0, append([]string{"run", "-d", "pod.yaml", "--name", s.Name}, reports...)...)
	s.Await("its events", func() bool { return strings.Contains(s.Read("events"), "available") })
	before := s.Read("events")
	s.Write("typo.yaml", idlers("replikas: 0", "one"))
	refuse := func(file, name string) {
		s.Do(125, append([]string{"run", "-d", file, "--name", name}, reports...)...)
		s.Equal(s.Read("result")+s.Read("events"), before)
	}
	refuse("pod.yaml", s.Name)
	refuse("typo.yaml", s.Name)
	refuse("pod.yaml", "other")

	// Without a controller, nothing holds a lock on the files.
	s.KillNamespaces()
	s.Do(125, append([]string{"run", "-d", "pod.yaml", "--name", "other", "-n", "other"}, reports...)...)
	s.Equal(s.Read("result")+s.Read("events"), before)
	s.Do(125, append([]string{"run", "-d", "typo.yaml", "--name", s.Name}, reports...)...)
	s.Equal(s.Read("result")+s.Read("events"), before)
}

func TestAStopDoesNotWaitForeverForAReaderOfTheResult(t *testing.T) {
	s := newSubject(t, idlers("replicas: 0", "one"))
	s.Must(syscall.Mkfifo(s.Path("fifo"), 0o600))
	s.Do(0, "run", "-d", "pod.yaml", "--name", s.Name, "--result", "fifo")
	s.Do(0, "stop", s.Name)
	s.Contains(s.Do(0, "events", s.Name), "has no reader")
}
