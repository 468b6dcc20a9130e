package workload

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"podinit/manifest"
)

func on(name string, condition manifest.DependencyCondition) manifest.Dependency {
	return manifest.Dependency{Name: name, Condition: condition, Required: true}
}

// gist is as in "awaits [db!] waives []", with a mark on each that is hopeless.
func gist(p Passage) string {
	names := func(all []Unmet) (names []string) {
		for _, unmet := range all {
			names = append(names, unmet.Name+map[bool]string{true: "!"}[unmet.Hopeless])
		}
		return names
	}
	return fmt.Sprintf("awaits %v waives %v%s", names(p.Awaited), names(p.Waived), p.RestartFor)
}

func TestAGateWaitsForEachCondition(t *testing.T) {
	const open, waiting, stuck = "awaits [] waives []", "awaits [db] waives []", "awaits [db!] waives []"
	optional := manifest.Dependency{Name: "db", Condition: manifest.DependencyHealthy}
	for name, test := range map[string]struct {
		dependency manifest.Dependency
		db         *Standing
		want       string
	}{
		"not started":          {on("db", manifest.DependencyStarted), &Standing{}, waiting},
		"started":              {on("db", manifest.DependencyStarted), &Standing{Started: true}, open},
		"started, but failing": {on("db", manifest.DependencyStarted), &Standing{Started: true, Failing: true}, open},
		"not healthy":          {on("db", manifest.DependencyHealthy), &Standing{Started: true}, waiting},
		"healthy":              {on("db", manifest.DependencyHealthy), &Standing{Healthy: true}, open},
		"never healthy":        {on("db", manifest.DependencyHealthy), &Standing{Failing: true}, stuck},
		"ended, never healthy": {on("db", manifest.DependencyHealthy), &Standing{Completed: true, Down: true}, stuck},
		"still running":        {on("db", manifest.DependencyCompleted), &Standing{Healthy: true}, waiting},
		"completed":            {on("db", manifest.DependencyCompleted), &Standing{Completed: true, Down: true}, open},
		"missing":              {on("db", manifest.DependencyStarted), nil, stuck},
		"optional, on its way": {optional, &Standing{}, waiting},
		"optional, failing":    {optional, &Standing{Failing: true}, "awaits [] waives [db!]"},
		"optional, missing":    {optional, nil, "awaits [] waives [db!]"},
	} {
		others := map[string]Standing{}
		if test.db != nil {
			others["db"] = *test.db
		}
		if got := gist(new(Gate).Step("1", []manifest.Dependency{test.dependency}, others)); got != test.want {
			t.Errorf("%s: %s, want %s", name, got, test.want)
		}
	}
}

func TestAGateThroughAWorkloadsLife(t *testing.T) {
	db := on("db", manifest.DependencyHealthy)
	db.Restart = true
	dependencies := []manifest.Dependency{db, on("migrate", manifest.DependencyCompleted)}
	others := map[string]Standing{"db": {Revision: "a", Healthy: true}, "migrate": {Completed: true, Down: true}}
	var gate Gate
	expect := func(what, revision, want string) {
		t.Helper()
		if got := gist(gate.Step(revision, dependencies, others)); got != want {
			t.Fatalf("%s: %s, want %s", what, got, want)
		}
	}
	expect("the start", "1", "awaits [] waives []")
	others["db"] = Standing{Revision: "a", Failing: true}
	expect("a later failure", "1", "awaits [] waives []")

	others["db"] = Standing{Revision: "b"}
	delete(others, "migrate")
	expect("a change of db", "1", "awaits [] waives []db")
	expect("a restart that was refused", "1", "awaits [] waives []")
	expect("the restart, with the Job collected", "2", "awaits [db] waives []")
	others["db"] = Standing{Revision: "c", Healthy: true}
	expect("a change while it waits", "2", "awaits [] waives []")
	expect("the next step", "2", "awaits [] waives []")

	gate.Close(true)
	others["db"] = Standing{Revision: "c"}
	expect("a resume", "2", "awaits [db] waives []")
	gate.Close(true)
	others["db"] = Standing{Revision: "c", Down: true}
	expect("a second resume, with db stopped", "2", "awaits [] waives [db!]")
	gate.Close(false)
	expect("a start with db stopped", "2", "awaits [db!] waives []")
	gate.Close(true)
	expect("a resume of one that was waiting", "2", "awaits [db!] waives []")
}

// stopRounds returns the round in which each member stops, or nil if some never do.
func stopRounds(after [][]int) []int {
	rounds := make([]int, len(after))
	for round := 1; round <= len(after); round++ {
		isPending := func(j int) bool { return rounds[j] == 0 || rounds[j] == round }
		for i := range after {
			if rounds[i] == 0 && !slices.ContainsFunc(after[i], isPending) {
				rounds[i] = round
			}
		}
	}
	if slices.Contains(rounds, 0) {
		return nil
	}
	return rounds
}

func TestDataStopsLast(t *testing.T) {
	members := []Member{
		{Name: "db", HoldsData: true},
		{Name: "web"},
		{Name: "cache"},
		{Name: "uploads", HoldsData: true, DependsOn: []manifest.Dependency{{Name: "auth"}, {Name: "gone"}}},
		{Name: "auth"},
	}
	if got := fmt.Sprint(stopRounds(StopOrder(members))); got != "[2 1 1 2 3]" {
		t.Errorf("they stop in the rounds %s", got)
	}
}

func TestEveryStopEndsAndDependantsGoFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		members, hasCycles := make([]Member, 1+random.IntN(7)), random.IntN(3) == 0
		for i := range members {
			members[i] = Member{Name: strconv.Itoa(i), HoldsData: random.IntN(3) == 0}
			for j := range members {
				if (j < i || hasCycles) && random.IntN(3) == 0 {
					members[i].DependsOn = append(members[i].DependsOn, manifest.Dependency{Name: strconv.Itoa(j)})
				}
			}
		}
		rounds := stopRounds(StopOrder(members))
		if rounds == nil {
			t.Fatalf("these wait for each other: %+v", members)
		}
		for i, m := range members {
			for _, d := range m.DependsOn {
				if j, _ := strconv.Atoi(d.Name); !hasCycles && rounds[j] <= rounds[i] {
					t.Fatalf("%d does not stop before %d in %+v", i, j, members)
				}
			}
		}
	}
}
