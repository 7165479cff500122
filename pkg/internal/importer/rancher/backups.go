package rancher

import (
	"cmp"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/importer/convert"
)

// backups converts rkeConfig.etcd, with RKE2's defaults for what it leaves out.
func (c conversion) backups() {
	etcd := c.spec.Get("rkeConfig", "etcd")
	if !etcd.Exists() {
		return
	}
	if has(etcd, "disableSnapshots") {
		etcd.DropUnread("snapshots are off")
		return
	}
	schedule := etcd.Get("snapshotScheduleCron")
	if interval := intervalOf(cmp.Or(schedule.Text(), "0 */12 * * *")); interval != "" {
		c.Set(interval, "etcd_backup", "interval")
	} else {
		c.Require("the time between two backups, such as 6h, in place of Rancher's schedule", "etcd_backup", "interval")
	}
	c.Set(cmp.Or(etcd.Get("snapshotRetention").Int(), 5), "etcd_backup", "keep")
	s3 := etcd.Get("s3")
	if bucket := s3.Get("bucket").Text(); bucket != "" {
		c.Set("s3://"+path.Join(bucket, s3.Get("folder").Text()), "etcd_backup", "destination")
	} else if s3.Get("cloudCredentialName").Peek() != "" {
		c.Require("s3://BUCKET/PREFIX, which Rancher has in its credential", "etcd_backup", "destination")
		s3.Get("folder").Drop("it is the prefix of etcd_backup.destination")
	}
	s3.PointTo(s3Counterparts)
	etcd.Note("`kubectl pools watch` takes the backups, at an interval and not by the time of day")
}

var (
	everyMinutes = regexp.MustCompile(`^\*/([1-9]\d?) \* \* \* \*$`)
	everyHours   = regexp.MustCompile(`^\d+ \*(?:/([1-9]\d?))? \* \* \*$`)
	daily        = regexp.MustCompile(`^(\d+ \d+ \* \* \*|@daily|@midnight)$`)
	weekly       = regexp.MustCompile(`^(\d+ \d+ \* \* (\d|[A-Za-z]{3})|@weekly)$`)
)

// intervalOf returns the longest gap of a regular cron schedule, or "" for any other.
func intervalOf(cron string) string {
	cron = strings.Join(strings.Fields(cron), " ")
	step := func(text string, most int, unit string) string {
		n, _ := strconv.Atoi(cmp.Or(text, "1"))
		return strconv.Itoa(min(n, most)) + unit
	}
	switch minutes, hours := everyMinutes.FindStringSubmatch(cron), everyHours.FindStringSubmatch(cron); {
	case minutes != nil:
		return step(minutes[1], 60, "m")
	case hours != nil:
		return step(hours[1], 24, "h")
	case cron == "@hourly":
		return "1h"
	case daily.MatchString(cron):
		return "24h"
	case weekly.MatchString(cron):
		return "168h"
	}
	return ""
}

var s3Counterparts = convert.Counterparts{
	"endpoint":            "it with `kubectl pools secrets set etcd_backup.endpoint`",
	"region":              "it with `kubectl pools secrets set etcd_backup.region`",
	"cloudCredentialName": "etcd_backup.access_key_id and its secret with `kubectl pools secrets set KEY`",
}
