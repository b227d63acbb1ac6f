-- Gives up a reader's claim, so that the next reader need not wait for it to lapse. A claim that
-- shares its entry with an old value is left to lapse with it.
-- KEYS: the entry, or the side key. ARGV: the fence.
-- Result: 1 if the claim was removed, else 0.
if redis.call('GET', KEYS[1]) ~= claim_head(ARGV[1]) .. '"}' then return 0 end
return redis.call('UNLINK', KEYS[1])
