package runtime

import "github.com/penstock-connect/penstock/connect"

// addProvided adds the plugins of the settings' provider, if there is one, and
// returns its warnings.
func (w *Worker) addProvided() ([]connect.Warning, error) {
	if w.settings.provider == nil {
		return nil, nil
	}
	found := w.settings.provider.Plugins(connect.Host{
		Logger: w.Logger,
		Has:    w.loader.Plugins.HasOwn,
		Redact: func(text string) string { return w.settings.secrets.Redact(w.loader.RedactProvided(text)) },
	})
	return found.Warnings, w.loader.Plugins.AddProvided(found)
}

// Close ends what the settings' [connect.Provider] has started. Run does that as it
// returns, so Close is for a worker that only validates or lists.
func (s *Settings) Close() error {
	if s.provider == nil {
		return nil
	}
	return s.provider.Close()
}
