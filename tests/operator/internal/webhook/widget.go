// Package webhook defaults, validates and converts Widgets.
package webhook

import (
	"context"
	"errors"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	v1 "widget/api/v1"
)

type hooks struct {
	// How long each validation takes.
	delay time.Duration
}

func Setup(manager ctrl.Manager, delay time.Duration) error {
	h := hooks{delay}
	return ctrl.NewWebhookManagedBy(manager, &v1.Widget{}).WithDefaulter(h).WithValidator(h).Complete()
}

func (hooks) Default(_ context.Context, widget *v1.Widget) error {
	if widget.Spec.Color == "" {
		widget.Spec.Color = "blue"
	}
	return nil
}

func (h hooks) ValidateCreate(_ context.Context, widget *v1.Widget) (admission.Warnings, error) {
	time.Sleep(h.delay)
	if widget.Spec.Color == "red" {
		return nil, errors.New("red widgets are not allowed")
	}
	return nil, nil
}

func (h hooks) ValidateUpdate(ctx context.Context, _, widget *v1.Widget) (admission.Warnings, error) {
	return h.ValidateCreate(ctx, widget)
}

func (hooks) ValidateDelete(context.Context, *v1.Widget) (admission.Warnings, error) {
	return nil, nil
}
