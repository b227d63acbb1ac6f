CREATE TABLE IF NOT EXISTS `unstale_states` (
  `id` integer PRIMARY KEY AUTOINCREMENT,
  `deployment` text,
  `checkpoint` text,
  `report` text,
  `shards` text,
  `holder` text,
  `term` integer,
  `beat` integer,
  `revision` integer,
  `sync_asked` integer
);

CREATE TABLE IF NOT EXISTS `unstale_shapes` (
  `model` text,
  `fingerprint` text,
  `keyspace` text,
  PRIMARY KEY (`model`)
);

CREATE TABLE IF NOT EXISTS `unstale_sweeps` (
  `name` text,
  `model` text,
  `retired` text,
  `late` numeric,
  `reason` text,
  `owed` integer,
  `done` integer,
  `token` text,
  PRIMARY KEY (`name`)
);

CREATE TABLE IF NOT EXISTS `unstale_queueds` (
  `id` integer PRIMARY KEY AUTOINCREMENT,
  `paused_by` integer,
  `model` text,
  `taken_in` integer,
  `key_count` integer,
  `batch` text
);
CREATE INDEX IF NOT EXISTS `idx_unstale_queued_next` ON `unstale_queueds`(`paused_by`,`taken_in`);

CREATE TABLE IF NOT EXISTS `unstale_dead_letters` (
  `id` integer PRIMARY KEY AUTOINCREMENT,
  `model` text,
  `key_hash` text,
  `raw_key` blob,
  `origin` text,
  `cause` text,
  `attempts` integer,
  `status` text,
  `workflow_id` text,
  `first_at` datetime,
  `last_at` datetime,
  `closed_at` datetime
);
CREATE INDEX IF NOT EXISTS `idx_unstale_dead_letters_status` ON `unstale_dead_letters`(`status`);
CREATE UNIQUE INDEX IF NOT EXISTS `idx_unstale_letter_key` ON `unstale_dead_letters`(`model`,`key_hash`);

CREATE TABLE IF NOT EXISTS `unstale_jobs` (
  `id` text,
  `kind` text,
  `status` text,
  `paused` numeric,
  `error` text,
  `task` text,
  `progress` text,
  `created_at` datetime,
  `finished_at` datetime,
  `request` text,
  PRIMARY KEY (`id`)
);
CREATE INDEX IF NOT EXISTS `idx_unstale_jobs_created_at` ON `unstale_jobs`(`created_at`);
CREATE INDEX IF NOT EXISTS `idx_unstale_jobs_status` ON `unstale_jobs`(`status`);

CREATE TABLE IF NOT EXISTS `unstale_switches` (
  `id` integer PRIMARY KEY AUTOINCREMENT,
  `model` text,
  `table_name` text,
  `tenant` text,
  `paused` numeric,
  `ttl` integer,
  `rate_limit` integer,
  `reason` text,
  `created_at` datetime,
  `expires_at` datetime,
  `ended_at` datetime,
  `end_reason` text
);
CREATE INDEX IF NOT EXISTS `idx_unstale_switches_ended_at` ON `unstale_switches`(`ended_at`);

CREATE TABLE IF NOT EXISTS `unstale_tallies` (
  `model` text,
  `hour` integer,
  `checked` integer,
  `wrong` integer,
  `deletes` integer,
  `hits` integer,
  PRIMARY KEY (`model`,`hour`)
);

CREATE TABLE IF NOT EXISTS `unstale_signal_ids` (
  `hash` text,
  `seen_at` datetime,
  PRIMARY KEY (`hash`)
);
CREATE INDEX IF NOT EXISTS `idx_unstale_signal_ids_seen_at` ON `unstale_signal_ids`(`seen_at`);

CREATE TABLE IF NOT EXISTS `unstale_waitings` (
  `id` integer PRIMARY KEY AUTOINCREMENT,
  `row_id` text,
  `version` blob,
  `deletes` numeric,
  `deadline` datetime,
  `known` text,
  `unkeyed` text
);

CREATE TABLE IF NOT EXISTS `unstale_rejects` (
  `id` integer PRIMARY KEY AUTOINCREMENT,
  `kind` text,
  `subject` text,
  `cause` text,
  `at` datetime
);

CREATE TABLE IF NOT EXISTS `unstale_owed_purges` (
  `id` integer PRIMARY KEY AUTOINCREMENT,
  `entry` text,
  `key_hash` text,
  `raw_key` blob,
  `round` integer,
  `failures` integer
);
CREATE INDEX IF NOT EXISTS `idx_unstale_purge_next` ON `unstale_owed_purges`(`entry`,`failures`);
CREATE UNIQUE INDEX IF NOT EXISTS `idx_unstale_purge_key` ON `unstale_owed_purges`(`entry`,`key_hash`);
