package application

import (
	"slices"
	"strings"

	"podinit/controller"
	"podinit/internal/document"
	"podinit/manifest"
	"podinit/stage0/pods"
)

// checkClaims refuses a claim that two members cannot share, or that anything holds which the plan does not replace.
// A member that is not restarted takes no new claim, and so is never refused.
func (p *Plan) checkClaims() {
	takers := slices.DeleteFunc(p.members(), func(m *member) bool {
		return m.effect == nil || len(m.effect.claims) == 0 || m.effect.outcome == Unchanged
	})
	if len(takers) == 0 {
		return
	}
	root, replaced := p.request.root(), p.identities()
	others := slices.Concat(controller.ClaimUses(root), pods.LiveClaimUses(root))
	others = slices.DeleteFunc(others, func(use pods.ClaimUse) bool { return slices.Contains(replaced, holderOf(use)) })
	for _, m := range p.members() {
		if m.effect != nil && m.effect.outcome == Unchanged {
			others = append(others, m.effect.claims...)
		}
	}
	for _, m := range takers {
		for _, use := range m.effect.claims {
			if err := pods.ClaimConflict(use, others); err != nil {
				p.blameAt(m, placeOfClaim(m, use), err)
			}
		}
		others = append(others, m.effect.claims...)
	}
}

// holderOf returns the pod or workload that has a use.
func holderOf(use pods.ClaimUse) manifest.Identity {
	namespace, _, _ := strings.Cut(use.Claim, "/")
	_, key, _ := strings.Cut(use.Holder, "/")
	return manifest.Identity{Namespace: namespace, Name: manifest.ParseKey(key).Name}
}

func placeOfClaim(m *member, use pods.ClaimUse) document.Place {
	_, name, _ := strings.Cut(use.Claim, "/")
	for _, volume := range m.change.pod().At().Field("volumes").Items() {
		if at := volume.Field("persistentVolumeClaim").Field("claimName"); at.Text() == name {
			return at
		}
	}
	return m.change.at()
}
