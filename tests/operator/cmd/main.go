// An operator for the tests, with the layout, flags and endpoints of a kubebuilder project.
//
// It keeps `spec.replicas` ConfigMaps for each Widget and then marks the Widget Ready. Its webhooks
// make the default color blue, deny red, and convert v1alpha1. Left to itself, it listens on loopback.
package main

import (
	"cmp"
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	v1 "widget/api/v1"
	"widget/api/v1alpha1"
	"widget/internal/controller"
	"widget/internal/faults"
	hooks "widget/internal/webhook"
)

var (
	metricsAddress = flag.String("metrics-bind-address", "0", "where to serve metrics, or 0 for nowhere")
	metricsSecure  = flag.Bool("metrics-secure", true, "serve metrics over HTTPS, to authorized clients only")
	probeAddress   = flag.String("health-probe-bind-address", "0", "where to serve /healthz and /readyz")
	pprofAddress   = flag.String("pprof-bind-address", "0", "where to serve profiles")
	webhookAddress = flag.String("webhook-bind-address", "127.0.0.1:9443", "where to serve the webhooks")
	webhookCerts   = flag.String("webhook-cert-path", "", "the folder with tls.crt and tls.key")
	webhookDelay   = flag.Duration("webhook-delay", 0, "how long the validating webhook takes")
	leaderElect    = flag.Bool("leader-elect", false, "reconcile only while holding the Lease")
	workers        = flag.Int("workers", 1, "how many Widgets to reconcile at once")
	greetingFile   = flag.String("greeting-file", "", "a file whose text goes into every ConfigMap")
	faultName      = flag.String("fault", cmp.Or(os.Getenv("WIDGET_FAULT"), "none"), "a fault to plant; see internal/faults")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	fault, err := faults.Parse(*faultName)
	if err != nil {
		return err
	}
	var greeting []byte
	options, err := managerOptions()
	if err == nil && *greetingFile != "" {
		greeting, err = os.ReadFile(*greetingFile)
	}
	if err != nil {
		return err
	}
	manager, err := ctrl.NewManager(fault.Configure(ctrl.GetConfigOrDie()), options)
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	err = errors.Join(
		controller.Setup(ctx, manager, *workers, string(greeting), fault),
		manager.AddHealthzCheck("healthz", healthz.Ping),
		manager.AddReadyzCheck("readyz", healthz.Ping),
	)
	if err == nil && os.Getenv("ENABLE_WEBHOOKS") != "false" {
		err = hooks.Setup(manager, *webhookDelay)
	}
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

func managerOptions() (ctrl.Options, error) {
	host, portText, addressError := net.SplitHostPort(*webhookAddress)
	port, portError := strconv.Atoi(portText)
	options := ctrl.Options{
		Scheme:                 runtime.NewScheme(),
		Metrics:                metrics.Options{BindAddress: *metricsAddress, SecureServing: *metricsSecure},
		WebhookServer:          webhook.NewServer(webhook.Options{Host: host, Port: port, CertDir: *webhookCerts}),
		HealthProbeBindAddress: *probeAddress,
		PprofBindAddress:       *pprofAddress,
		LeaderElection:         *leaderElect,
		LeaderElectionID:       "widget.demo.example.com",
	}
	if *metricsSecure {
		options.Metrics.FilterProvider = filters.WithAuthenticationAndAuthorization
	}
	return options, errors.Join(
		addressError,
		portError,
		corev1.AddToScheme(options.Scheme),
		v1.AddToScheme(options.Scheme),
		v1alpha1.AddToScheme(options.Scheme),
	)
}
