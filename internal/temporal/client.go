// Package temporal connects to Temporal and, where there is no server to connect to, runs its dev
// server.
package temporal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"
	sdk "go.temporal.io/sdk/temporal"

	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/models"
)

// TaskTimeout is how soon another worker takes over a workflow task from one that died.
const TaskTimeout = 3 * time.Second

// Options starts from Temporal's usual environment variables, and lets the config override them.
// Without an address in either, HostPort is empty.
func Options(settings config.Temporal, logger *slog.Logger) (client.Options, error) {
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{DisableFile: true})
	if err != nil {
		return options, fmt.Errorf("read the TEMPORAL_ variables: %w", err)
	}
	options.HostPort = cmp.Or(settings.Address, options.HostPort)
	options.Namespace = cmp.Or(settings.Namespace, options.Namespace, client.DefaultNamespace)
	if settings.APIKey != "" {
		options.Credentials = client.NewAPIKeyStaticCredentials(string(settings.APIKey))
	}
	if settings.TLS != nil {
		if options.ConnectionOptions.TLS, err = settings.TLS.Load(); err != nil {
			return options, err
		}
	}
	if options.HostPort == "" {
		options = client.Options{Namespace: options.Namespace}
	}
	options.ConnectionOptions.GrpcCompression = &client.GrpcCompressionNone{} // keys are packed already
	options.Logger = log.NewStructuredLogger(slog.New(demoted{logger.Handler()}))
	return options, nil
}

// demoted logs the SDK's lines at the debug level. It reports every failed poll and attempt, which
// unstale's own lines and metrics sum up; only a workflow that cannot go on keeps its level.
type demoted struct{ slog.Handler }

func (h demoted) Handle(ctx context.Context, r slog.Record) error {
	if !strings.Contains(r.Message, "panic") {
		r.Level = slog.LevelDebug
	}
	if !h.Enabled(ctx, r.Level) {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

func (h demoted) WithAttrs(attrs []slog.Attr) slog.Handler {
	return demoted{h.Handler.WithAttrs(attrs)}
}

// Dial connects, and checks that the namespace is there.
func Dial(ctx context.Context, options client.Options) (client.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("connect to Temporal at %s: %w; check the address, and temporal.tls or temporal.api_key if the server wants them", options.HostPort, err)
	}
	if _, err = c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: options.Namespace}); err != nil {
		c.Close()
		if _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); missing {
			return nil, fmt.Errorf("%w; run temporal operator namespace create --namespace %s", err, options.Namespace)
		}
		return nil, fmt.Errorf("open the Temporal namespace %s: %w", options.Namespace, err)
	}
	return c, nil
}

// attributes are the search attributes' names and types.
var attributes = [][2]string{{models.ModelsAttribute, "KeywordList"}, {models.TablesAttribute, "KeywordList"}, {models.PositionAttribute, "Keyword"}}

// CheckAttributes warns if the namespace lacks unstale's search attributes.
func CheckAttributes(ctx context.Context, c client.Client, problems *models.Problems) {
	var terms, flags []string
	for _, a := range attributes {
		terms = append(terms, a[0]+" = 'x'")
		flags = append(flags, "--name "+a[0]+" --type "+a[1])
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := c.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: strings.Join(terms, " AND ")})
	if _, invalid := errors.AsType[*serviceerror.InvalidArgument](err); invalid {
		problems.Warn("temporal", "workflows cannot be searched by model, table or position; run temporal operator search-attribute create %s", strings.Join(flags, " "))
	}
}

// IsNotFound reports whether Temporal has no such workflow, or it has ended.
func IsNotFound(err error) bool {
	_, notFound := errors.AsType[*serviceerror.NotFound](err)
	return notFound
}

// Failed reports whether a workflow or an update failed with an error of that type.
func Failed(err error, errorType string) bool {
	failure, ok := errors.AsType[*sdk.ApplicationError](err)
	return ok && failure.Type() == errorType
}

// Info says where people find a deployment's workflows.
type Info struct {
	Address   string `json:"address"`
	Namespace string `json:"namespace"`
	TaskQueue string `json:"task_queue"`
	UI        string `json:"ui,omitempty"`
}

// Link is a workflow's page in the UI, or empty if the UI's address is not known.
func (i Info) Link(workflowID string) string {
	if i.UI == "" || workflowID == "" {
		return ""
	}
	return strings.TrimSuffix(i.UI, "/") + "/namespaces/" + url.PathEscape(i.Namespace) + "/workflows/" + url.PathEscape(workflowID)
}
