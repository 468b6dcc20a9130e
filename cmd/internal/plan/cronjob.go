package plan

import (
	"cmp"
	"fmt"

	"podinit/manifest"
)

func (p page) cronJobSettings(c *manifest.CronJobSpec) {
	zone := "in " + cmp.Or(printable(c.TimeZone), "the machine's time zone")
	p.row("schedule", printable(c.Schedule), zone, when(c.Suspend, "suspended"))
	p.row("concurrency", string(c.ConcurrencyPolicy))
	if c.StartingDeadlineSeconds != nil {
		p.row("starting deadline", c.StartingDeadlineSeconds.Duration().String())
	}
	p.row("Jobs kept", fmt.Sprintf("%d complete and %d failed", c.SuccessfulJobsHistoryLimit, c.FailedJobsHistoryLimit))
	p.jobSettings(c.Job)
}
