package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/smithy-go"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	requestTimeout = time.Minute
	// attempts and longestBackoff outlast about a minute of throttling.
	attempts       = 12
	longestBackoff = 10 * time.Second
	// filterValues is how many values EC2 takes in the filters of one call.
	filterValues = 200
)

// An account has the clients of one set of credentials.
type account struct {
	ec2 *ec2.Client
	elb *elb.Client
}

// client returns the client of a pool's credentials, or for "" the cluster's.
func (p *Provider) client(ctx context.Context, name string) (*ec2.Client, error) {
	a, err := p.account(ctx, name)
	if err != nil {
		return nil, err
	}
	return a.ec2, nil
}

func (p *Provider) account(ctx context.Context, name string) (*account, error) {
	release, err := p.turns.Take(ctx, "credentials "+name)
	if err != nil {
		return nil, err
	}
	defer release()
	if a, made := p.accounts.Load(name); made {
		return a.(*account), nil
	}
	options := []func(*config.LoadOptions) error{
		config.WithRegion(p.settings.Region),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(requestTimeout)),
	}
	prefix := "aws."
	if name != "" {
		prefix = "credentials." + name + "."
	}
	switch id, key := strings.TrimSpace(p.secret(prefix+"access_key_id")), strings.TrimSpace(p.secret(prefix+"secret_access_key")); {
	case id != "" && key != "":
		token := strings.TrimSpace(p.secret(prefix + "session_token"))
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, key, token)))
	case id != "" || key != "" || name != "":
		return nil, hint.With(fmt.Errorf("the secrets do not hold both %saccess_key_id and %[1]ssecret_access_key", prefix), "set each with kubectl pools secrets set KEY")
	case p.settings.Profile != "":
		options = append(options, config.WithSharedConfigProfile(p.settings.Profile))
	}
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err == nil {
		asking, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		_, err = settings.Credentials.Retrieve(asking)
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("find AWS credentials: %w", err), "log in as for the aws command, check aws.profile, "+
			"or run kubectl pools secrets set KEY for aws.access_key_id and aws.secret_access_key")
	}
	a := &account{
		ec2: ec2.NewFromConfig(settings, func(o *ec2.Options) { o.Retryer, o.RetryMaxAttempts = newRetryer(), 0 }),
		elb: elb.NewFromConfig(settings, func(o *elb.Options) { o.Retryer, o.RetryMaxAttempts = newRetryer(), 0 }),
	}
	p.accounts.Store(name, a)
	return a, nil
}

func newRetryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		// The SDK's own budget of retries would fail a large pool just when EC2 throttles.
		o.MaxAttempts, o.MaxBackoff, o.RateLimiter = attempts, longestBackoff, ratelimit.None
		// A lack of capacity comes as a server error, but does not pass within seconds.
		o.Retryables = slices.Insert(o.Retryables, 0, retry.IsErrorRetryable(retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			if code(err) == "InsufficientInstanceCapacity" {
				return aws.FalseTernary
			}
			return aws.UnknownTernary
		})))
	})
}

// outlasting retries errors with which EC2 answers until all of it has heard of an earlier change.
func outlasting(codes ...string) func(*ec2.Options) {
	return func(o *ec2.Options) { o.Retryer = retry.AddWithErrorCodes(o.Retryer, codes...) }
}

func code(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

const (
	hintLogin = "check the credentials and this computer's clock, and that the account has enabled aws.region"
	hintQuota = "ask for more in the region's Service Quotas, or make the pool smaller"
	hintGrant = "grant the permissions that docs/aws.md lists"
)

var hints = map[string]string{
	"AuthFailure": hintLogin, "RequestExpired": hintLogin, "InvalidClientTokenId": hintLogin, "SignatureDoesNotMatch": hintLogin,
	"VcpuLimitExceeded": hintQuota, "InstanceLimitExceeded": hintQuota, "VolumeLimitExceeded": hintQuota,
	"UnauthorizedOperation": hintGrant, "AccessDenied": hintGrant,
	"VolumeModificationRateExceeded":    "EC2 limits how often a volume is changed; run the same command later",
	"InsufficientInstanceCapacity":      "AWS has no capacity for that type in that zone now; run the same command later, or choose another instance_type or subnet",
	"InsufficientFreeAddressesInSubnet": "free some of the subnet's addresses, or choose another subnet",
	"RequestLimitExceeded":              "EC2 keeps throttling the account; run the same command later",
	"OperationNotPermitted":             "lift the instance's stop or termination protection, and run the same command",
	"DependencyViolation":               "take the group off whatever else uses it, and run the same command",
}

// explain says what failed in EC2's own words, without the SDK's wrapping. It returns nil for nil.
func explain(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	what := fmt.Sprintf(format, args...)
	answer, ok := errors.AsType[smithy.APIError](err)
	switch {
	case !ok:
		return fmt.Errorf("%s: %w", what, err)
	case hints[answer.ErrorCode()] != "":
		return hint.With(fmt.Errorf("%s: %w", what, answer), "%s", hints[answer.ErrorCode()])
	}
	return fmt.Errorf("%s: %w", what, answer)
}

// filter matches exact values. Unlike a list of ids, it is no error if one matches nothing.
func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

type paginator[Page any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...func(*ec2.Options)) (Page, error)
}

// collect returns the items of all pages, or an error.
func collect[Page, Item any](ctx context.Context, what string, pages paginator[Page], items func(Page) []Item) (all []Item, err error) {
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explain(err, "list the %s", what)
		}
		all = append(all, items(page)...)
	}
	return all, nil
}
