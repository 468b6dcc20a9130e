package manifest_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func typicalManifest(apps int) []byte {
	var list []string
	for i := range apps {
		list = append(list, fmt.Sprintf(`
    {"name": "app-%d", "rootfs": "/", "command": ["/bin/web", "--port", "$(PORT)"], "env": {"PORT": "80%02d"},
     "onFailure": "restart", "resources": {"limits": {"memory": "64Mi", "cpu": "500m"}},
     "volumeMounts": [{"name": "data", "mountPath": "/data"}]}`, i, i))
	}
	return []byte(
		`{"name": "shop", "volumes": [{"name": "data", "emptyDir": {}}], "apps": [` + strings.Join(list, ",") + "]}")
}

func BenchmarkLoad(b *testing.B) {
	for _, apps := range []int{1, 10, 1000} {
		b.Run(fmt.Sprintf("apps=%d", apps), func(b *testing.B) {
			text := typicalManifest(apps)
			b.ReportAllocs()
			for b.Loop() {
				if _, _, err := loadFrom(bytes.NewReader(text), testOptions{File: "pod.json"}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

const coldAppsVariable = "MANIFEST_BENCH_COLD_APPS"

// TestMain lets BenchmarkColdLoad time the first Load of a new process.
func TestMain(m *testing.M) {
	apps, err := strconv.Atoi(os.Getenv(coldAppsVariable))
	if err != nil {
		os.Exit(m.Run())
	}
	text := typicalManifest(apps)
	start := time.Now()
	if _, _, err := loadFrom(bytes.NewReader(text), testOptions{File: "pod.json"}); err != nil {
		panic(err)
	}
	fmt.Print(time.Since(start).Nanoseconds())
}

func BenchmarkColdLoad(b *testing.B) {
	for _, apps := range []int{1, 10} {
		b.Run(fmt.Sprintf("apps=%d", apps), func(b *testing.B) {
			var times []int
			for b.Loop() {
				child := exec.Command(os.Args[0])
				child.Env = append(os.Environ(), coldAppsVariable+"="+strconv.Itoa(apps))
				out, err := child.Output()
				if err != nil {
					b.Fatal(err)
				}
				nanoseconds, err := strconv.Atoi(string(out))
				if err != nil {
					b.Fatal(err)
				}
				times = append(times, nanoseconds)
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2]), "ns/op")
		})
	}
}
