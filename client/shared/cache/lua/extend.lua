-- Lets the claims of a slow load outlive the old values, by dropping those.
-- KEYS: the entries. ARGV: the claim's life in ms, then each key's fence.
for i, value in ipairs(redis.call('MGET', unpack(KEYS))) do
  local head = claim_head(ARGV[i + 1])
  if holds(value, head) then
    redis.call('SET', KEYS[i], head .. '"}', 'PX', ARGV[1])
  end
end
return {}
