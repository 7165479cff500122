package aws

import (
	"bytes"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"time"
)

var (
	credentialScope = regexp.MustCompile(`Credential=[^/]*/\d+/([^/]+)/([^/]+)/`)
	readAction      = regexp.MustCompile(`^(Describe|Get|List)`)
	// A call changes what it names by subjectParam, and one with an alteringAction also what it names by alteredParam.
	subjectParam   = regexp.MustCompile(`^(InstanceId|ResourceId)(\.\d+)?$`)
	alteringAction = regexp.MustCompile(`^(Delete|Deregister|Modify|Authorize|Revoke)`)
	alteredParam   = regexp.MustCompile(`^(GroupId|SubnetId|VpcId|ImageId|KeyName)$`)
)

func (c *Cloud) serve(w http.ResponseWriter, r *http.Request) {
	scope := credentialScope.FindStringSubmatch(r.Header.Get("Authorization"))
	if scope == nil || !slices.Contains([]string{"ec2", balancing, "iam", "sts"}, scope[2]) {
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.moto().String()})
		proxy.Transport = c.transport
		proxy.ServeHTTP(w, r)
		return
	}
	// Until the body is read, the server cannot tell that the client has gone.
	if r.ParseForm() != nil || !c.Delay(r.Context(), c.opts.Latency) {
		return
	}
	if a, waited := c.handle(r, call{scope[2], scope[1], r.Form}); waited {
		w.Header().Set("Content-Type", "text/xml;charset=UTF-8")
		w.WriteHeader(a.status)
		_, _ = w.Write(a.body) // The client may have gone.
	}
}

func (c *Cloud) handle(r *http.Request, call call) (a answer, waited bool) {
	var failBefore, failAfter bool
	if call.service == "ec2" {
		if before, after := c.throttle.Fails(); before || after {
			return refusal(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."), true
		}
		failBefore, failAfter = c.Fails()
	}
	if failBefore {
		return refusal(http.StatusServiceUnavailable, "Unavailable", "The server is overloaded and can't handle the request."), true
	}
	served, count := func() {}, &c.reads
	if !readAction.MatchString(call.action()) && call.params.Get("DryRun") != "true" {
		if served, count = c.opts.Write(r.Context(), call.action()), &c.writes; r.Context().Err() != nil {
			return answer{}, false
		}
	}
	a = c.perform(call)
	count.Add(1)
	served()
	if failAfter {
		return internalError(), true
	}
	return a, true
}

// perform acts on a write before its client hears of it, so that a machine is judged as it was at that moment.
func (c *Cloud) perform(r call) answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch action := r.action(); {
	case r.service == balancing:
		return c.balance(r)
	case action == "RunInstances":
		return c.runInstances(r)
	case action == "DescribeInstances":
		return c.describeInstances(r)
	case readAction.MatchString(action):
		return c.send(r)
	case action == "ModifyInstanceAttribute" && r.params.Has("UserData.Value"):
		if i := c.instances[r.params.Get("InstanceId")]; i != nil && i.on {
			return refusal(http.StatusBadRequest, "IncorrectInstanceState", "The instance '%s' is not in the 'stopped' state.", i.ID)
		}
		// Moto decodes it twice, and EC2 once.
		r.params.Set("UserData.Value", base64.StdEncoding.EncodeToString([]byte(r.params.Get("UserData.Value"))))
	case action == "StartInstances" || action == "StopInstances" || action == "RebootInstances":
		for _, id := range r.list("InstanceId") {
			if i := c.instances[id]; i != nil && (i.terminated || action == "RebootInstances" && !i.on) {
				return refusal(http.StatusBadRequest, "IncorrectInstanceState", "The instance '%s' is not in a state that allows %s.", id, action)
			}
		}
	}
	a := c.send(r)
	if a.ok() {
		c.guardForeign(r)
		c.follow(r)
	}
	return a
}

func (c *Cloud) guardForeign(r call) {
	for name := range r.params {
		changed := subjectParam.MatchString(name) || alteringAction.MatchString(r.action()) && alteredParam.MatchString(name)
		if what, foreign := c.foreign[r.params.Get(name)]; foreign && changed {
			c.opts.Violation(fmt.Sprintf("the foreign %s was changed: %s", what, r.action()))
		}
	}
}

// describeInstances leaves out those that are too new for a stale listing.
func (c *Cloud) describeInstances(r call) answer {
	hidden := func(id string) bool {
		i := c.instances[id]
		return i != nil && time.Now().Before(i.listedFrom)
	}
	ids := r.list("InstanceId")
	if i := slices.IndexFunc(ids, hidden); i >= 0 {
		return refusal(http.StatusBadRequest, "InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", ids[i])
	}
	a := c.send(r)
	if c.staleFor == 0 || !a.ok() {
		return a
	}
	var listing struct {
		Reservations []struct {
			XML string   `xml:",innerxml"`
			IDs []string `xml:"instancesSet>item>instanceId"`
		} `xml:"reservationSet>item"`
	}
	if xml.Unmarshal(a.body, &listing) != nil {
		return internalError()
	}
	for _, reservation := range listing.Reservations {
		if slices.ContainsFunc(reservation.IDs, hidden) {
			a.body = bytes.Replace(a.body, []byte("<item>"+reservation.XML+"</item>"), nil, 1)
		}
	}
	return a
}

// Requests counts the calls to EC2, IAM and STS that were served.
func (c *Cloud) Requests() (reads, writes int) { return int(c.reads.Load()), int(c.writes.Load()) }
