// Package firewall programs nftables in a network's hub: the translation of Service addresses and of the way out,
// the separation of networks, and NetworkPolicies.
//
// The rules name sets, and pods come and go as elements of those. When the rules themselves change, a new table is
// built beside the old one, and one transaction then swaps them. So no packet meets half a ruleset.
package firewall

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// Without root, a netlink socket's buffers stay at about 200 kB. A transaction must fit, and so must its answers.
const (
	messagesPerBatch   = 32
	elementsPerMessage = 64
)

// A Firewall is for one goroutine at a time.
type Firewall struct {
	// inside does work in the hub's namespace.
	inside func(func() error) error
	// conn is nil after an error, which may leave answers unread.
	conn    *nftables.Conn
	pending int
	// table holds applied. Both are nil while what the kernel has is unknown.
	table   *nftables.Table
	applied *ruleset
}

// A ruleset is the content of a table.
type ruleset struct {
	chains []*chain
	sets   map[string]*set
}

// A chain with no hook is reached by a jump.
type chain struct {
	name     string
	kind     nftables.ChainType
	hook     *nftables.ChainHook
	priority *nftables.ChainPriority
	rules    [][]expr.Any
}

// A set is a map if it has a value's type. Its elements are in the kernel's form.
type set struct {
	key, value nftables.SetDatatype
	elements   map[string]string
}

// New returns a firewall that has yet to touch the kernel.
func New(inside func(func() error) error) *Firewall { return &Firewall{inside: inside} }

// Apply brings the kernel in line with the plan.
func (f *Firewall) Apply(plan Plan) error {
	next := compile(plan)
	err := f.connect()
	switch {
	case err != nil:
	case f.applied != nil && reflect.DeepEqual(f.applied.chains, next.chains):
		err = f.updateSets(f.applied.sets, next.sets)
	default:
		err = f.replaceTable(next)
	}
	if err != nil {
		f.Close()
		return fmt.Errorf("nftables: %w", err)
	}
	f.applied = next
	return nil
}

// Close leaves the rules in force.
func (f *Firewall) Close() {
	if f.conn != nil {
		_ = f.conn.CloseLasting()
	}
	*f = Firewall{inside: f.inside}
}

func (f *Firewall) connect() error {
	if f.conn != nil {
		return nil
	}
	return f.inside(func() (err error) {
		f.conn, err = nftables.New(nftables.AsLasting())
		return err
	})
}

// queued counts a message, and sends the batch when it is full.
func (f *Firewall) queued(err error) error {
	f.pending++
	if err != nil || f.pending < messagesPerBatch {
		return err
	}
	return f.flush()
}

func (f *Firewall) flush() error {
	f.pending = 0
	return f.conn.Flush()
}

func (f *Firewall) replaceTable(next *ruleset) error {
	old, err := f.conn.ListTablesOfFamily(nftables.TableFamilyINet)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("podinit-%08x", rand.Uint32())
	f.table = f.conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: name})
	for name, s := range next.sets {
		if err := f.queued(f.conn.AddSet(f.describe(name, s), nil)); err != nil {
			return err
		}
	}
	if err := f.updateSets(nil, next.sets); err != nil {
		return err
	}
	// A chain is listed after those that it jumps to.
	for _, c := range next.chains {
		added := f.conn.AddChain(&nftables.Chain{Table: f.table, Name: c.name})
		for _, rule := range c.rules {
			f.conn.AddRule(&nftables.Rule{Table: f.table, Chain: added, Exprs: rule})
			if err := f.queued(nil); err != nil {
				return err
			}
		}
	}
	if err := f.flush(); err != nil {
		return err
	}
	f.hookUp(next.chains)
	for _, table := range old {
		f.conn.DelTable(table)
	}
	return f.flush()
}

// hookUp queues what puts the table into force: for each hook, a chain that only jumps.
func (f *Firewall) hookUp(chains []*chain) {
	for _, c := range chains {
		if c.hook == nil {
			continue
		}
		base := f.conn.AddChain(&nftables.Chain{
			Table:    f.table,
			Name:     "hook-" + c.name,
			Type:     c.kind,
			Hooknum:  c.hook,
			Priority: c.priority,
		})
		f.conn.AddRule(&nftables.Rule{Table: f.table, Chain: base, Exprs: jump(c.name)})
	}
}

func (f *Firewall) describe(name string, s *set) *nftables.Set {
	return &nftables.Set{Table: f.table, Name: name, KeyType: s.key, DataType: s.value, IsMap: s.value.Bytes > 0}
}

// updateSets is one transaction, unless some thousand elements change at once.
func (f *Firewall) updateSets(old, next map[string]*set) error {
	for _, name := range slices.Sorted(maps.Keys(next)) {
		var before map[string]string
		if old[name] != nil {
			before = old[name].elements
		}
		described := f.describe(name, next[name])
		for removed := range slices.Chunk(difference(before, next[name].elements), elementsPerMessage) {
			for i := range removed {
				removed[i].Val = nil
			}
			if err := f.queued(f.conn.SetDeleteElements(described, removed)); err != nil {
				return err
			}
		}
		for added := range slices.Chunk(difference(next[name].elements, before), elementsPerMessage) {
			if err := f.queued(f.conn.SetAddElements(described, added)); err != nil {
				return err
			}
		}
	}
	return f.flush()
}

// difference lists the elements of a that b lacks, or has with another value.
func difference(a, b map[string]string) (elements []nftables.SetElement) {
	for key, value := range a {
		if other, has := b[key]; !has || other != value {
			elements = append(elements, nftables.SetElement{Key: []byte(key), Val: []byte(value)})
		}
	}
	return elements
}
