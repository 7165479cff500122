package backups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/s3/manager"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"

	"github.com/kubectl-pools/kubectl-pools/pkg/internal/hint"
)

const (
	scheme         = "s3://"
	requestTimeout = time.Minute
	// transferTimeout is for one part of an upload, or a whole download.
	transferTimeout = time.Hour
	bucketHint      = "hint: check that the bucket exists, and etcd_backup.access_key_id, secret_access_key, region and endpoint in the secrets"
)

// IsBucket reports whether a place is in S3.
func IsBucket(place string) bool { return strings.HasPrefix(place, scheme) }

type bucket struct {
	client *s3.Client
	// folder is empty or ends in a slash.
	name, folder string
}

// OpenBucket returns the store at s3://BUCKET/PREFIX. What the secrets lack is left to the SDK, and the region then to fallback.
func OpenBucket(ctx context.Context, place string, secrets map[string]string, fallback string) (Store, error) {
	name, folder, _ := strings.Cut(strings.TrimPrefix(place, scheme), "/")
	if name == "" {
		return nil, hint.With(fmt.Errorf("%s names no bucket", place), "write s3://BUCKET/PREFIX")
	}
	folder = strings.Trim(folder, "/")
	if folder != "" {
		folder += "/"
	}
	secret := func(key string) string { return strings.TrimSpace(secrets["etcd_backup."+key]) }
	endpoint := secret("endpoint")
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http") {
		return nil, hint.With(errors.New("etcd_backup.endpoint in the secrets is not a URL"), "set one such as https://s3.example:9000")
	}
	options := []func(*config.LoadOptions) error{
		config.WithRegion(secret("region")), config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(transferTimeout)),
	}
	if id, key := secret("access_key_id"), secret("secret_access_key"); id != "" && key != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(id, key, "")))
	} else if id != "" || key != "" {
		return nil, hint.With(errors.New("the secrets hold only one of etcd_backup.access_key_id and etcd_backup.secret_access_key"), "set the other with kubectl pools secrets set KEY")
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	settings, err := config.LoadDefaultConfig(ctx, options...)
	if err == nil {
		_, err = settings.Credentials.Retrieve(ctx)
	}
	if err != nil {
		return nil, hint.With(fmt.Errorf("find credentials for %s: %w", place, err), "log in as for the aws command, "+
			"or run kubectl pools secrets set KEY for etcd_backup.access_key_id and etcd_backup.secret_access_key")
	}
	return bucket{name: name, folder: folder, client: s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, fallback, "us-east-1")
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		// Other stores seldom have a hostname per bucket, or AWS's newer checksums. Age notices damage anyway.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
		if o.BaseEndpoint == nil {
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenSupported // Object Lock asks for one
		}
	})}, nil
}

func (b bucket) Locate(name string) string { return scheme + b.name + "/" + b.folder + name }

func (b bucket) List(ctx context.Context, prefix string) (names []string, err error) {
	files, err := b.list(ctx, prefix)
	for _, file := range files {
		names = append(names, file.Name)
	}
	return names, err
}

func (b bucket) Files(ctx context.Context) ([]File, error) { return b.list(ctx, "") }

func (b bucket) list(ctx context.Context, prefix string) (files []File, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The delimiter leaves out the folders below, which may hold a great deal.
	pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(b.folder + prefix), Delimiter: new("/")})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, explain(err)
		}
		for _, object := range page.Contents {
			if rest, found := strings.CutPrefix(aws.ToString(object.Key), b.folder+prefix); found {
				files = append(files, File{prefix + rest, aws.ToInt64(object.Size), aws.ToTime(object.LastModified)})
			}
		}
	}
	return files, nil
}

// Put uploads in parts, of which it holds a few at a time.
//
//nolint:staticcheck // SOPS links this uploader already, and its successor would be a second.
func (b bucket) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	reader, writer := io.Pipe()
	uploaded := make(chan error, 1)
	go func() {
		_, err := manager.NewUploader(b.client, func(u *manager.Uploader) {
			u.Concurrency, u.RequestChecksumCalculation = 2, b.client.Options().RequestChecksumCalculation
		}).Upload(ctx, &s3.PutObjectInput{Bucket: &b.name, Key: new(b.folder + name), Body: reader})
		err = explain(err)
		reader.CloseWithError(err)
		uploaded <- err
	}()
	err := write(writer)
	if err != nil {
		// Not err itself: an EOF would pass for the end of a whole file.
		writer.CloseWithError(errors.New("the file is incomplete"))
	}
	_ = writer.Close()
	return cmp.Or(err, <-uploaded)
}

func (b bucket) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: new(b.folder + name)})
	if err != nil {
		return nil, explain(err)
	}
	return object.Body, nil
}

func (b bucket) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: new(b.folder + name)})
	return explain(err)
}

// explain gives the store's own words, without the SDK's wrapping. It returns nil for nil.
func explain(err error) error {
	answer, answered := errors.AsType[smithy.APIError](err)
	switch {
	case !answered:
		return err
	case answer.ErrorCode() == "NoSuchKey":
		return errors.New("the bucket has no such file")
	}
	return fmt.Errorf("%w\n%s", answer, bucketHint)
}
