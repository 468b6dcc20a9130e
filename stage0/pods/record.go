package pods

import (
	"cmp"
	"os"
	"strings"
	"time"

	"podinit/internal/api"
	"podinit/internal/follow"
	"podinit/internal/order"
	"podinit/internal/remove"
)

// Limits bound what pods store. Zero is the default.
type Limits struct {
	AppLogBytes, PodLogBytes int64
	// These are for all ended pods together. The latest is always kept.
	EndedPods, EndedBytes int64
}

// LogBytes is each app's share, but always room for a few of the longest lines.
func LogBytes(r Limits, apps int) int {
	return int(max(min(cmp.Or(r.AppLogBytes, 10<<20), cmp.Or(r.PodLogBytes, 100<<20)/int64(apps)), 64<<10))
}

// MostEnded gives the limits on ended pods, with their defaults.
func MostEnded(r Limits) (pods int, bytes int64) {
	return int(cmp.Or(r.EndedPods, 100)), cmp.Or(r.EndedBytes, 256<<20)
}

// RecordSize is that of the pod's status, events and logs, and says when one was last written.
func RecordSize(p *Pod) (bytes int64, latest time.Time) {
	entries, _ := os.ReadDir(p.File(api.RecordDir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			bytes += info.Size()
			if info.ModTime().After(latest) {
				latest = info.ModTime()
			}
		}
	}
	return bytes, latest
}

// Prune removes the oldest records past the limits, and the remains of pods that keep none.
// The record of the pod before, under a name that has been run again, counts as one more.
// A pod that `resume` would bring back stays.
func Prune(root string, limits Limits) {
	type record struct {
		pod    *Pod
		bytes  int64
		latest time.Time
	}
	var records []record
	count := func(p *Pod) {
		bytes, latest := RecordSize(p)
		records = append(records, record{p, bytes, latest})
	}
	all, _ := directories(root)
	for _, p := range all {
		if !p.Live && p.state.Remove {
			_ = p.Tidy()
		} else if !p.Live && p.state.Version != 0 {
			count(p)
		}
		if previous := p.Previous(); previous != nil {
			count(previous)
		}
	}
	order.By(records, func(a, b record) int { return b.latest.Compare(a.latest) })
	most, room := MostEnded(limits)
	for i, r := range records {
		room -= r.bytes
		switch {
		case i < most && (i == 0 || room >= 0):
		case r.pod.isPrevious:
			_ = remove.Tree(r.pod.File(api.RecordDir))
		case r.pod.Interrupted():
		default:
			_ = r.pod.Remove()
		}
	}
}

// LoggedApps lists the apps that have a log.
func (p *Pod) LoggedApps() (names []string) {
	entries, _ := os.ReadDir(p.File(api.RecordDir))
	for _, entry := range entries {
		if name, _, _ := strings.Cut(entry.Name(), "."); api.RecordDir+"/"+entry.Name() == api.LogFile(name) {
			names = append(names, name)
		}
	}
	return names
}

// Read passes each line of some files of the pod's record to line, with the file's
// index and with several logs merged by time. It calls caughtUp whenever it has read
// all that there is. With toEnd it goes on until the pod ends.
func (p *Pod) Read(names []string, toEnd bool, line func(file int, text []byte), caughtUp func() error) error {
	var follower follow.Follower
	defer follower.Close()
	if toEnd && p.Live {
		if err := follower.Until(p.AwaitEnd); err != nil {
			return err
		}
	}
	// The record is made with its first line.
	follower.Watch(p.File(""))
	paths, indexes := make([]string, len(names)), map[string]int{}
	for i, name := range names {
		paths[i], indexes[p.File(name)] = p.File(name), i
	}
	for {
		follower.Read(paths, func(path string, text []byte) { line(indexes[path], text) })
		if err := caughtUp(); err != nil || !follower.Await() {
			return err
		}
	}
}
