-- Writes a value in the application's own format, if its claim still stands.
-- KEYS: the key and its side key. ARGV: the fence, the value, its life in ms, and "1" to keep the
-- side key, which then tells the value's age.
-- Result: "published" or "superseded".
if not holds(redis.call('GET', KEYS[2]), claim_head(ARGV[1])) then return 'superseded' end
redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3])
if ARGV[4] == '1' then
  redis.call('SET', KEYS[2], HEAD .. ARGV[1] .. '."}', 'PX', ARGV[3])
else
  redis.call('UNLINK', KEYS[2])
end
return 'published'
