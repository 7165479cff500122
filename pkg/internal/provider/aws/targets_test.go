package aws

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/kubectl-pools/kubectl-pools/pkg/api"
	"github.com/kubectl-pools/kubectl-pools/pkg/internal/provider/tagset"
)

// A slowBalancer has the states that moto lacks, on the clock of synctest. Its deregistration delay is five minutes.
type slowBalancer struct {
	// ours is our target's state until it is deregistered, which then takes leaving.
	ours    string
	leaving time.Duration
	// otherHealthy is when another target has passed its first checks. Its port is otherPort.
	otherHealthy, deregistered time.Time
	otherPort                  int
}

func (b *slowBalancer) Do(r *http.Request) (*http.Response, error) {
	if err := r.ParseForm(); err != nil {
		return nil, err
	}
	target := func(id string, port int, state string) string {
		return fmt.Sprintf("<member><Target><Id>%s</Id><Port>%d</Port></Target><TargetHealth><State>%s</State></TargetHealth></member>", id, port, state)
	}
	action, result := r.Form.Get("Action"), ""
	switch action {
	case "DeregisterTargets":
		b.deregistered = time.Now()
	case "DescribeTargetGroupAttributes":
		result = "<Attributes><member><Key>deregistration_delay.timeout_seconds</Key><Value>300</Value></member></Attributes>"
	case "DescribeTargetHealth":
		if result = target("i-2", b.otherPort, "healthy"); time.Now().Before(b.otherHealthy) {
			result = target("i-2", b.otherPort, "initial")
		}
		if b.deregistered.IsZero() {
			result += target("i-1", 6443, b.ours)
		} else if time.Since(b.deregistered) < b.leaving {
			result += target("i-1", 6443, "draining")
		}
		result = "<TargetHealthDescriptions>" + result + "</TargetHealthDescriptions>"
	}
	body := fmt.Sprintf("<%sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, result)
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestWaitsOfADeregistration(t *testing.T) {
	const never = -1
	for _, tt := range []struct {
		name, state string
		otherPort   int
		// All times are in minutes.
		warmUp, leaving, deregistered, took time.Duration
		fails                               bool
	}{
		{name: "connections get their time", state: "healthy", otherPort: 6443, leaving: 5, took: 5},
		{name: "but not for ever", state: "healthy", otherPort: 6443, leaving: 60, took: 7, fails: true},
		{name: "a dead target has none", state: "unhealthy", otherPort: 6443, leaving: 5},
		{name: "a successor is healthy first", state: "healthy", otherPort: 6443, warmUp: 2, leaving: 5, deregistered: 2, took: 7},
		{name: "or else the API stays where it is", state: "healthy", otherPort: 6443, warmUp: 60, deregistered: never, took: 5},
		{name: "a target at another port is no successor", state: "healthy", otherPort: 80, deregistered: never},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				b := &slowBalancer{ours: tt.state, leaving: tt.leaving * time.Minute, otherHealthy: began.Add(tt.warmUp * time.Minute), otherPort: tt.otherPort}
				g := &targetGroup{
					TargetGroup: elbtypes.TargetGroup{TargetGroupArn: aws.String("arn"), Port: aws.Int32(6443)},
					client:      elb.New(elb.Options{Region: "eu-west-1", BaseEndpoint: aws.String("http://127.0.0.1"), HTTPClient: b}),
				}
				if err := g.refresh(t.Context()); err != nil {
					t.Fatal(err)
				}
				err := g.withdraw(t.Context(), &instance{id: "i-1", tags: tags{tagset.Pool: api.ControlPlanePool}}, func(string) {})
				got := []time.Duration{b.deregistered.Sub(began) / time.Minute, time.Since(began) / time.Minute}
				if b.deregistered.IsZero() {
					got[0] = never
				}
				if !slices.Equal(got, []time.Duration{tt.deregistered, tt.took}) || (err != nil) != tt.fails {
					t.Errorf("deregistered and returned after %d minutes, with %v", got, err)
				}
			})
		})
	}
}
