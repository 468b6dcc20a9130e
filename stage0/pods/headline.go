package pods

import (
	"strings"

	"podinit/internal/control"
)

// FollowHeadline calls show with the pod's state in one line, now and at each change, until the pod ends.
func (p *Pod) FollowHeadline(show func(line string)) {
	response, err := p.open(control.Request{Route: "GET /v1/headline"}, 0)
	if err != nil {
		return
	}
	defer response.Close()
	for {
		line, err := response.Stream().ReadString('\n')
		if err != nil {
			return
		}
		show(strings.TrimSuffix(line, "\n"))
	}
}
