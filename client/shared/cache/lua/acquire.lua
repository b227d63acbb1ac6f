-- Reads a key for an application, and claims it if it needs a load. It never voids another's claim:
-- that of a dead loader lapses by itself.
-- KEYS: the entry, or else a key in the application's own format and its side key.
-- ARGV: nonce, the claim's life, and the age at which a value is refreshed or "" (both in ms).
-- Result: a state, a fence or "", and the key's value or "". The state is "hit", "claimed", "due"
-- (claimed, and the value can still be served), "busy" (ask again), "stuck" (a claim that is not
-- worth the wait) or "foreign".
local key, holder, life = KEYS[1], KEYS[#KEYS], tonumber(ARGV[2])
local is_entry = key == holder
local value = redis.pcall('GET', key)
if type(value) == 'table' or value and is_ours(value) ~= is_entry then return {'foreign', '', ''} end

local last = value
if not is_entry then last = redis.call('GET', holder) end
local loading = last and is_loading(last)
local function age()
  if not last then return math.huge end
  return (now() - tonumber(string.sub(last, 11, 16), 16) * 0x10000000 - tonumber(string.sub(last, 17, 23), 16)) / 1000
end

local readable = value and (not is_entry or #value > 37) -- longer than a bare claim
if readable and (loading or ARGV[3] == '' or age() < tonumber(ARGV[3])) then return {'hit', '', value} end
if loading then
  local soon = age() < life or redis.call('PTTL', holder) <= life
  return {soon and 'busy' or 'stuck', string.sub(last, 11, 34), ''}
end

local fence = new_fence(ARGV[1])
if readable and is_entry then -- the claim cannot lapse without its value
  redis.call('SETRANGE', key, '0', claim_head(fence))
  redis.call('PEXPIRE', key, life, 'LT')
else
  redis.call('SET', holder, claim_head(fence) .. '"}', 'PX', life)
end
return {readable and 'due' or 'claimed', fence, readable and value or ''}
