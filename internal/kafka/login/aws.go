package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-msk-iam-sasl-signer-go/signer"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/penstock-connect/penstock/connect"
)

var mskHost = regexp.MustCompile(`\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com`)

// federationErrors end when the platform rotates the token, or its issuer is back.
var federationErrors = []string{"ExpiredTokenException", "IDPCommunicationError", "InvalidIdentityToken"}

// awsSource signs a request to connect to MSK, with AWS's usual chain of
// credentials and the options of its Java login module.
type awsSource struct {
	options     map[string]string
	region      string
	credentials aws.CredentialsProvider
	worked      bool
}

func newAWSSource(options map[string]string, servers []string) (*awsSource, error) {
	if (options["awsRoleAccessKeyId"] == "") != (options["awsRoleSecretAccessKey"] == "") {
		return nil, fault(jaasKey, "needs both awsRoleAccessKeyId and awsRoleSecretAccessKey, or neither")
	}
	s := &awsSource{options: options}
	if match := mskHost.FindStringSubmatch(strings.Join(servers, ",")); match != nil {
		s.region = match[1]
	}
	return s, nil
}

func (s *awsSource) load(ctx context.Context) error {
	// MSK refuses a second login on a connection under another session name, and
	// the SDK makes up a new name at each refresh unless it is given one.
	session := cmp.Or(s.options["awsRoleSessionName"], "aws-msk-iam-auth")
	loaded, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(s.options["awsProfileName"]), config.WithDefaultRegion(s.region),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = cmp.Or(o.RoleSessionName, session) }),
		config.WithAssumeRoleCredentialOptions(func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = cmp.Or(o.RoleSessionName, session) }),
		config.WithCredentialsCacheOptions(renewEarly))
	if err != nil {
		return fmt.Errorf("read the AWS settings: %w", err)
	}
	if s.region = cmp.Or(s.region, loaded.Region); s.region == "" {
		return errors.New("bootstrap.servers does not tell the AWS region: set AWS_REGION")
	}
	s.credentials = loaded.Credentials
	role := s.options["awsRoleArn"]
	if role == "" {
		return nil
	}
	if id := s.options["awsRoleAccessKeyId"]; id != "" {
		loaded.Credentials = credentials.NewStaticCredentialsProvider(id, s.options["awsRoleSecretAccessKey"], s.options["awsRoleSessionToken"])
	}
	loaded.Region = cmp.Or(s.options["awsStsRegion"], s.region)
	s.credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(loaded), role, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration = session, time.Hour
		if id := s.options["awsRoleExternalId"]; id != "" {
			o.ExternalID = &id
		}
	}), renewEarly)
	return nil
}

// renewEarly keeps a login from being signed with keys that are about to expire.
func renewEarly(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 5 * time.Minute }

// IsBusy reports whether a broker's reason for refusing a login is its own state
// and not the credentials. MSK gives both kinds the same error code.
func IsBusy(reason string) bool {
	return strings.Contains(reason, "Too many connects") || strings.HasSuffix(reason, "]: Internal error")
}

func (s *awsSource) fetch(ctx context.Context) (string, time.Time, error) {
	if s.credentials == nil {
		if err := s.load(ctx); err != nil {
			return "", time.Time{}, err
		}
	}
	keys, err := s.credentials.Retrieve(ctx)
	if err != nil {
		return "", time.Time{}, s.explain(err)
	}
	s.worked = true
	value, _, err := signer.GenerateAuthTokenFromCredentialsProvider(ctx, s.region, credentials.StaticCredentialsProvider{Value: keys})
	// Signing is cheap, and a signature is no good once its keys have expired.
	return value, time.Now(), err
}

func (s *awsSource) explain(err error) error {
	refusal, refused := errors.AsType[smithy.APIError](err)
	if refused && slices.Contains(federationErrors, refusal.ErrorCode()) {
		return connect.Retriable(fmt.Errorf("AWS refused the web identity token (%s); the token file is read again on each try", refusal.ErrorCode()))
	}
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && refused && !strings.Contains(refusal.ErrorCode(), "Throttling") {
		return refusedBy("AWS", response.HTTPStatusCode(), refusal.ErrorCode(), "check the credentials and the role's trust policy")
	}
	_, network := errors.AsType[net.Error](err)
	err = fmt.Errorf("get AWS credentials from the environment, a profile or the machine's role: %w", err)
	if s.worked || refused || network {
		return connect.Retriable(err)
	}
	return err
}
