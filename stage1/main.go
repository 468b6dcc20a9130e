package stage1

import (
	"fmt"
	"os"

	"podinit/manifest"
	"podinit/oci"
	"podinit/policy"
	"podinit/reaper"
	"podinit/stage1/internal/metadata"
)

// IsInit reports whether a launcher started this process as a pod's PID 1.
func IsInit() bool { return os.Getenv(LinkVariable) != "" && os.Getpid() == 1 }

// Main runs the pod, and returns its exit code. The caller must be locked to the
// main thread, which unlike others cannot be thrown away once it has changed namespaces.
func Main() int {
	code := make(chan int)
	// Every switch to or from a goroutine that is locked to a thread is slow.
	go func() { code <- supervise() }()
	return <-code
}

func supervise() int {
	link, err := openLink()
	if err != nil {
		return complain(err)
	}
	inbox := newInbox()
	// Each signal takes a round trip to a thread of the runtime, so overlap them.
	listening := make(chan error, 1)
	var children *reaper.Reaper
	go func() {
		var err error
		inbox.listen()
		children, err = reaper.New()
		listening <- err
	}()
	config, err := link.readConfig()
	if err != nil {
		return complain(err)
	}
	// Exec from a descriptor leaves its number as the name on older kernels.
	_ = os.WriteFile("/proc/self/comm", []byte("podinit"), 0)
	out := newSpeaker(config)
	pod, err := oci.Enter(config.Pod, config.Host)
	if err == nil {
		err = <-listening
	}
	if err == nil && config.Pod.Dialect == manifest.Appc {
		err = serveMetadata(config, pod)
	}
	var l *loop
	if err == nil {
		l, err = newLoop(config.Pod, pod, children, out, inbox)
	}
	if err != nil {
		out.announceSetUpFailure(err)
		out.flush()
		link.tell(Finished)
		return policy.CodeInternal
	}

	go link.relay(inbox.relayed, inbox.launcherGone)
	link.tell(Begun)
	code := l.run()
	news := Finished
	if l.policy.Status().Reason == policy.ReasonUnkillable {
		news = Stuck
	}
	if !link.tell(news) {
		pod.Dismantle()
	}
	return code
}

func serveMetadata(config *Config, pod *oci.Pod) error {
	url, err := metadata.Serve(config.Pod, config.MetadataKey)
	for i, app := range config.Pod.Apps {
		pod.App(i).AddEnv("AC_APP_NAME="+app.Name, "AC_METADATA_URL="+url, "container=podinit")
	}
	return err
}

func complain(err error) int {
	_, _ = fmt.Fprintln(os.Stderr, "podinit:", err)
	return policy.CodeInternal
}
