CREATE TABLE IF NOT EXISTS `unstale_states` (
  `id` bigint NOT NULL AUTO_INCREMENT,
  `deployment` longtext,
  `checkpoint` longtext,
  `report` longtext,
  `shards` longtext,
  `holder` longtext,
  `term` bigint,
  `beat` bigint,
  `revision` bigint,
  `sync_asked` bigint,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_shapes` (
  `model` varchar(191) NOT NULL,
  `fingerprint` longtext,
  `keyspace` longtext,
  PRIMARY KEY (`model`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_sweeps` (
  `name` varchar(191) NOT NULL,
  `model` longtext,
  `retired` longtext,
  `late` tinyint(1),
  `reason` longtext,
  `owed` bigint,
  `done` bigint,
  `token` varchar(16),
  PRIMARY KEY (`name`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_queueds` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `paused_by` bigint unsigned,
  `model` varchar(100),
  `taken_in` bigint,
  `key_count` bigint,
  `batch` longtext,
  PRIMARY KEY (`id`),
  KEY `idx_unstale_queued_next` (`paused_by`,`taken_in`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_dead_letters` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `model` varchar(100),
  `key_hash` varchar(64),
  `raw_key` longblob,
  `origin` longtext,
  `cause` longtext,
  `attempts` bigint,
  `status` varchar(16),
  `workflow_id` longtext,
  `first_at` datetime(3),
  `last_at` datetime(3),
  `closed_at` datetime(3),
  PRIMARY KEY (`id`),
  UNIQUE KEY `idx_unstale_letter_key` (`model`,`key_hash`),
  KEY `idx_unstale_dead_letters_status` (`status`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_jobs` (
  `id` varchar(191) NOT NULL,
  `kind` varchar(32),
  `status` varchar(16),
  `paused` tinyint(1),
  `error` longtext,
  `task` longtext,
  `progress` longtext,
  `created_at` datetime(3),
  `finished_at` datetime(3),
  `request` longtext,
  PRIMARY KEY (`id`),
  KEY `idx_unstale_jobs_status` (`status`),
  KEY `idx_unstale_jobs_created_at` (`created_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_switches` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `model` longtext,
  `table_name` longtext,
  `tenant` longtext,
  `paused` tinyint(1),
  `ttl` bigint,
  `rate_limit` bigint,
  `reason` longtext,
  `created_at` datetime(3),
  `expires_at` datetime(3),
  `ended_at` datetime(3),
  `end_reason` longtext,
  PRIMARY KEY (`id`),
  KEY `idx_unstale_switches_ended_at` (`ended_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_tallies` (
  `model` varchar(100) NOT NULL,
  `hour` bigint NOT NULL,
  `checked` bigint,
  `wrong` bigint,
  `deletes` bigint,
  `hits` bigint,
  PRIMARY KEY (`model`,`hour`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_signal_ids` (
  `hash` varchar(64) NOT NULL,
  `seen_at` datetime(3),
  PRIMARY KEY (`hash`),
  KEY `idx_unstale_signal_ids_seen_at` (`seen_at`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_waitings` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `row_id` longtext,
  `version` longblob,
  `deletes` tinyint(1),
  `deadline` datetime(3),
  `known` longtext,
  `unkeyed` longtext,
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_rejects` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `kind` varchar(16),
  `subject` longtext,
  `cause` longtext,
  `at` datetime(3),
  PRIMARY KEY (`id`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;

CREATE TABLE IF NOT EXISTS `unstale_owed_purges` (
  `id` bigint unsigned NOT NULL AUTO_INCREMENT,
  `entry` varchar(100),
  `key_hash` varchar(64),
  `raw_key` longblob,
  `round` bigint,
  `failures` bigint,
  PRIMARY KEY (`id`),
  UNIQUE KEY `idx_unstale_purge_key` (`entry`,`key_hash`),
  KEY `idx_unstale_purge_next` (`entry`,`failures`)
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin;
