-- Claims entries for a refresh, voiding every earlier claim.
-- KEYS: the entries. ARGV: nonce, the claim's life, an old value's longest life (both in ms), and
-- "1" to leave absent keys alone.
-- Result: the fence, then a 1-based index and a reason for each key that was not claimed.
local fence = new_fence(ARGV[1])
local head = claim_head(fence)
local bare = head .. '"}'
local result = {fence}
local function pass(i, reason)
  result[#result + 1] = i
  result[#result + 1] = reason
end

if ARGV[4] ~= '1' and can_set_many() and redis.call('EXISTS', KEYS[1], KEYS[#KEYS]) == 0 then
  local args, n = {#KEYS}, 2 * #KEYS
  for i = 1, #KEYS do args[2 * i], args[2 * i + 1] = KEYS[i], bare end
  args[n + 2], args[n + 3], args[n + 4] = 'NX', 'PX', ARGV[2]
  if redis.call('MSETEX', unpack(args)) == 1 then return result end -- all of them were absent
end

for i, value in ipairs(redis.call('MGET', unpack(KEYS))) do
  local key = KEYS[i]
  if not value then -- absent, or not a string
    if ARGV[4] == '1' then
      pass(i, redis.call('UNLINK', key) == 1 and 'foreign' or 'skipped')
    elseif not redis.call('SET', key, bare, 'NX', 'PX', ARGV[2]) then
      redis.call('UNLINK', key)
      pass(i, 'foreign')
    end
  elseif not is_ours(value) then
    redis.call('UNLINK', key)
    pass(i, 'foreign')
  elseif #value > #bare and redis.call('PEXPIRE', key, ARGV[3], 'LT') == 1 then
    redis.call('SETRANGE', key, '0', head)
  else -- nothing to keep, or it would expire under the load and take the claim with it
    redis.call('SET', key, bare, 'PX', ARGV[2])
  end
end
return result
