package policy

import "fmt"

// Accounts describes the budget and back-off of the pod, each app and each group
// that is up, or that a request has put down.
func (p *Pod) Accounts() map[string]string {
	accounts := map[string]string{"": fmt.Sprint(p.budget.total)}
	for _, a := range p.apps {
		accounts[a.name()] = fmt.Sprint(a.budget.total, a.backoff.next)
	}
	for _, g := range p.groups {
		if !g.isDown() || g.suspended {
			accounts[g.name()] = fmt.Sprint(g.budget.total, g.backoff.next)
		}
	}
	return accounts
}

// OwnStatus tells a skipped app from a waiting one in a Kubernetes pod too.
func (p *Pod) OwnStatus() Status { return p.status() }

// IsChanging reports whether the pod refuses requests for a change.
func (p *Pod) IsChanging() bool { return p.isBetweenManifests() }
