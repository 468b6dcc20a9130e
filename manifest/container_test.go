package manifest_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"podinit/manifest/container"
)

// TestContainerTranscripts runs `load [prefixed] [CONTAINER...]` on each annotation in
// testdata/containers: once for each container of a Pod, or for one on its own.
func TestContainerTranscripts(t *testing.T) {
	datadriven.RunTest(t, "testdata/containers", func(t *testing.T, d *datadriven.TestData) string {
		c := container.Container{
			Annotation: d.Input,
			Command:    []string{"serve"},
			PodName:    "shop",
			Prefixed:   d.HasArg("prefixed"),
		}
		var out strings.Builder
		for _, arg := range d.CmdArgs {
			c.Name = arg.Key
			if arg.Key != "prefixed" {
				out.WriteString("# " + c.Name + "\n" + describeContainer(c))
			}
		}
		if len(d.CmdArgs) == 0 {
			return describeContainer(c)
		}
		return out.String()
	})
}

func describeContainer(c container.Container) (text string) {
	s, warnings, err := container.Load(c)
	for _, warning := range warnings {
		text += fmt.Sprintln("warning:", warning)
	}
	if err != nil {
		return text + err.Error() + "\n"
	} else if s == nil {
		return text + "not supervised\n"
	}
	text += fmt.Sprintf("own=%s exitPolicy=%s\n", s.Own, s.Pod.ExitPolicy)
	for _, a := range s.Pod.Apps {
		text += fmt.Sprintf("%s app %s %v after=%v onExit=%s onFailure=%s\n", a.Role, a.Name, a.Argv(), a.After,
			a.OnExit, a.OnFailure)
	}
	for _, g := range s.Pod.Groups {
		text += fmt.Sprintf("group %s %v\n", g.Name, g.Members)
	}
	return text
}

func TestContainersProcessIsKeptAsItIs(t *testing.T) {
	c := container.Container{Command: []string{"sh", "-c", "echo $$ $(A)"}, StopSignal: "SIGQUIT", PodName: "My_Pod"}
	for annotation, signal := range map[string]string{
		"apps: [{name: a, env: {A: x}}]":                   "SIGQUIT",
		"apps: [{name: a, lifecycle: {stopSignal: USR1}}]": "SIGUSR1",
	} {
		c.Annotation = annotation
		s, _, err := container.Load(c)
		if err != nil {
			t.Fatal(err)
		}
		a := s.Pod.Apps[0]
		expectJSON(t, a.Argv(), `["sh","-c","echo $$ $(A)"]`)
		expectJSON(t, []string{s.Pod.Name, a.WorkingDir, string(a.Lifecycle.StopSignal)}, `["my-pod","","`+signal+`"]`)
	}
}

// Containers load the annotation apart, and must still agree on who runs what.
func TestEachExtraAppRunsOnceOrIsReported(t *testing.T) {
	containers, extras, groups := []string{"c1", "c2", "c3"}, []string{"x1", "x2", "x3"}, []string{"g1", "g2"}
	apps, random := slices.Concat(containers, extras), rand.New(rand.NewPCG(1, 2))
	for range 200 {
		random.Shuffle(len(apps), func(i, j int) { apps[i], apps[j] = apps[j], apps[i] })
		members, text := map[string][]string{}, "apps:\n"
		for i, name := range apps {
			group := append(groups, "", "")[random.IntN(4)]
			members[group] = append(members[group], name)
			after := slices.DeleteFunc(slices.Clone(apps[:i]), func(string) bool { return random.IntN(4) > 0 })
			fields := "name: " + name + ", after: [" + strings.Join(after, ",") + "]"
			if slices.Contains(extras, name) {
				text += "- {" + fields + ", command: [x]}\n"
			} else if random.IntN(2) == 0 {
				text += "- {" + fields + "}\n"
			}
		}
		text += "groups:\n"
		for _, name := range groups {
			if len(members[name]) > 0 {
				text += "- {name: " + name + ", members: [" + strings.Join(members[name], ",") + "]}\n"
			}
		}
		var all string
		for _, name := range containers {
			outcome := describeContainer(container.Container{Annotation: text, Command: []string{"own"}, Name: name})
			if !strings.Contains(outcome, "own="+name) && outcome != "not supervised\n" {
				t.Fatalf("%s\n%s", text, outcome)
			}
			all += outcome
		}
		for _, name := range extras {
			runs, reported := strings.Count(all, "main app "+name), strings.Contains(all, "app "+name+" is not applied")
			if runs > 1 || (runs == 0) != reported {
				t.Fatalf("%s runs %d times in\n%s\n%s", name, runs, text, all)
			}
		}
	}
}
