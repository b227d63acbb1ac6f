CREATE TABLE IF NOT EXISTS `unstale_retired_keyspaces` (
  `model` text,
  `fingerprint` text,
  `keyspace` text,
  `retired_at` datetime,
  PRIMARY KEY (`model`,`fingerprint`)
);

CREATE TABLE IF NOT EXISTS `unstale_doubt_pages` (
  `id` integer PRIMARY KEY AUTOINCREMENT,
  `model` text,
  `job` text,
  `late` numeric,
  `key_count` integer,
  `key_names` text
);
CREATE INDEX IF NOT EXISTS `idx_unstale_doubt_pages_model` ON `unstale_doubt_pages`(`model`);

CREATE TABLE IF NOT EXISTS `unstale_kept_keys` (
  `model` text,
  `key_names` text,
  PRIMARY KEY (`model`)
);
