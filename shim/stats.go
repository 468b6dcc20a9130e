package shim

import (
	"os"
	"strconv"
	"strings"

	taskapi "github.com/containerd/containerd/api/runtime/task/v2"
	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/manager"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// stats reads a task's cgroup. Of OOM kills it counts only the latest run's, since
// containerd 2.4 takes any as the cause of an exit 137.
func stats(t *task, _ *taskapi.StatsRequest) (*taskapi.StatsResponse, error) {
	paths := t.container.CgroupPaths()
	files, err := manager.NewWithPaths(&cgroups.Cgroup{Resources: &cgroups.Resources{}}, paths)
	if err != nil {
		return nil, err
	}
	read := &cgroups.Stats{}
	// Between two runs there may be no cgroup.
	if files.Exists() {
		if read, err = files.GetStats(); err != nil {
			return nil, err
		}
	}
	var metrics proto.Message
	if kills := uint64(t.oomKills()); cgroups.IsCgroup2UnifiedMode() {
		metrics = metricsV2(read, readCounters(paths[""]+"/memory.events"), kills)
	} else {
		metrics = metricsV1(read, readCounters(paths["memory"]+"/memory.oom_control"), kills)
	}
	packed, err := pack(metrics)
	return &taskapi.StatsResponse{Stats: packed}, err
}

// readCounters reads a file of "name number" lines, which may be missing.
func readCounters(name string) map[string]uint64 {
	text, _ := os.ReadFile(name)
	counters := map[string]uint64{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		counters[key], _ = strconv.ParseUint(value, 10, 64)
	}
	return counters
}

// fillCounters sets each number of a message that has a counter's name. containerd's
// fields follow the kernel's names, but for underscores.
func fillCounters[M proto.Message](message M, counters map[string]uint64) M {
	byLetters := make(map[string]uint64, len(counters))
	for name, value := range counters {
		byLetters[strings.ReplaceAll(name, "_", "")] = value
	}
	reflected := message.ProtoReflect()
	fields := reflected.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		value, found := byLetters[strings.ReplaceAll(string(field.Name()), "_", "")]
		if found && field.Kind() == protoreflect.Uint64Kind {
			reflected.Set(field, protoreflect.ValueOfUint64(value))
		}
	}
	return message
}
