//! Requests to the API server: retries, discovery, ownership and cleanup.
